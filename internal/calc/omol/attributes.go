package omol

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/shardfs/shardfs/internal/calc/omol/manifest"
	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/source"
)

const (
	metadataName = "zarr.json"
	schemaFamily = "omol_elec/"
	// omol25Schema is the schema of OMol25's own shards, and of pack format 1.
	omol25Schema = schemaFamily + "pass_a/2"
	// generalSchema is the schema of pack format 2.
	generalSchema = schemaFamily + "shardfs/2"
	// maxAttributesSize allows about half a million calculations in a shard.
	maxAttributesSize = 64 << 20
)

// attributes are what the index needs from a shard's zarr.json.
type attributes struct {
	schema
	Count   int      `json:"n_calc"`
	CalcIDs []string `json:"calc_id"`
	// Mark has the same JSON key as schema.Pack, and hides it from the decoder. It
	// includes the shard's id, which must stay out of the shared schema.
	Mark *manifest.Mark `json:"shardfs"`
}

// readAttributesOf returns the attributes of the shard at dir.
func readAttributesOf(dir source.Path) (*attributes, groupFile, error) {
	attrs, file, err := readGroup[attributes](dir)
	if err == nil && attrs.Mark != nil {
		attrs.Pack = &packMark{attrs.Mark.Format}
	}
	return attrs, file, err
}

// A schema is the part of the attributes that many shards have in common.
type schema struct {
	Schema      string    `json:"schema"`
	Dataset     string    `json:"dataset"`
	HasMatrices bool      `json:"has_matrices"`
	Floats      []string  `json:"scalar_f8_cols"`
	Ints        []string  `json:"scalar_i_cols"`
	Flags       []string  `json:"flag_cols"`
	Vectors     []string  `json:"vec_cols"`
	AtomFloats  []string  `json:"atom_f8_cols"`
	AtomShells  []string  `json:"atom_shell_cols"`
	Shells      []string  `json:"shells"`
	Pairs       []string  `json:"pair_names"`
	MOInts      []string  `json:"mo_i_cols"`
	MOFloats    []string  `json:"mo_f8_cols"`
	MOFlags     []string  `json:"mo_flag_cols"`
	Pack        *packMark `json:"shardfs,omitempty"`
}

// labels are the attributes that hold a text for each calculation.
type labels struct {
	CalcIDs  []string `json:"calc_id"`
	RelPaths []string `json:"rel_path"`
	HFTypes  []string `json:"hftyp"`
	// Pack format 2 has these instead of RelPaths and HFTypes.
	Scalars []string `json:"shardfs_scalars"`
	Files   []string `json:"shardfs_files"`
}

// A groupFile is a shard's zarr.json, as it was read.
type groupFile struct {
	source.Info
	text []byte
}

func readGroup[T any](shardDir source.Path) (*T, groupFile, error) {
	file := shardDir.Join(metadataName)
	text, info, err := file.ReadFile(maxAttributesSize)
	if err != nil {
		return nil, groupFile{}, err
	}
	attrs, err := parseGroup[T](text)
	if err != nil {
		file.Forget()
		return nil, groupFile{}, fmt.Errorf("%s: %w", file, err)
	}
	return attrs, groupFile{info, text}, nil
}

func parseGroup[T any](text []byte) (*T, error) {
	var group struct {
		Attributes T `json:"attributes"`
	}
	if err := json.Unmarshal(pyjson.Strict(text), &group); err != nil {
		return nil, fmt.Errorf("bad attributes: %w", err)
	}
	return &group.Attributes, nil
}

var errNoSchema = errors.New("has no schema attribute")

func (s *schema) checkSchema() error {
	if s.Pack != nil {
		if err := manifest.CheckFormat(s.Pack.Format); err != nil {
			return err
		}
	}
	switch s.Schema {
	case omol25Schema, generalSchema:
		return nil
	case "":
		return errNoSchema
	default:
		return fmt.Errorf("unknown schema %q; this version of shardfs reads %q", s.Schema, omol25Schema)
	}
}

func (s *schema) tier() string {
	if s.HasMatrices {
		return "p2"
	}
	return "p1"
}
