package cells

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/source"
)

const maxManifestSize = 64 << 20

// A manifest records the split, the role counts and the genes that were derived from
// a config and its raw files.
type manifest struct {
	Runtime struct {
		ConfigSHA256 string `json:"config_sha256"`
	} `json:"runtime"`
	Targets struct {
		Split struct {
			Seed      any                 `json:"seed"`
			Fractions []any               `json:"fractions"`
			Targets   map[string][]string `json:"targets"`
			SHA256    string              `json:"sha256"`
		} `json:"split"`
	} `json:"targets"`
	Roles map[string]map[string]int `json:"roles"` // by context, then role
	Genes struct {
		IDs      []string `json:"hvg_gene_ids"`
		FitCells int      `json:"fit_cells"`
	} `json:"genes"`

	path   string
	inputs source.Inputs
}

// readManifest reads an experiment's manifest, and refuses one that was not made
// from c.
func readManifest(experiment source.Path, c *config) (*manifest, error) {
	m := &manifest{path: experiment.Join(manifestFile).String()}
	text, info, err := experiment.Join(manifestFile).ReadFile(maxManifestSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: is missing; run `shardfs prepare` on the experiment to write it", m.path)
	}
	if err != nil {
		return nil, err
	}
	m.inputs = info.Inputs()
	decoder := json.NewDecoder(bytes.NewReader(pyjson.Strict(text)))
	decoder.UseNumber()
	switch err := decoder.Decode(m); {
	case err != nil:
		experiment.Join(manifestFile).Forget()
		return nil, fmt.Errorf("%s: is not a manifest: %w", m.path, err)
	case decoder.More():
		return nil, fmt.Errorf("%s: is not a manifest: text follows its JSON", m.path)
	case m.Runtime.ConfigSHA256 != c.sha256:
		return nil, fmt.Errorf("%s: was made from a config with SHA-256 %q, but %s has %q (comments and line endings count); "+
			"restore the config, or run `shardfs prepare --force`", m.path, m.Runtime.ConfigSHA256, c.path, c.sha256)
	case len(m.Genes.IDs) == 0:
		return nil, fmt.Errorf("%s: genes.hvg_gene_ids lists no genes", m.path)
	}
	return m, nil
}

// split returns the manifest's split. It refuses a target that is in two parts,
// since its outcomes would leak from one into the other.
func (m *manifest) split() (*split, error) {
	stored := m.Targets.Split
	s, ok := newSeed(stored.Seed)
	if !ok || stored.Targets[partNames[0]] == nil {
		return nil, fmt.Errorf("%s: targets.split needs a seed and targets.%s", m.path, partNames[0])
	}
	result, partOf := &split{seed: s}, make(map[string]string)
	for part, name := range partNames {
		result.targets[part] = stored.Targets[name]
		for _, target := range stored.Targets[name] {
			if other, listed := partOf[target]; listed && other != name {
				return nil, fmt.Errorf("%s: the target %q is in both %s and %s", m.path, target, other, name)
			}
			partOf[target] = name
		}
	}
	return result, nil
}

// edited reports whether s, the manifest's split, no longer fits its hash.
func (m *manifest) edited(s *split) bool {
	stored := m.Targets.Split
	if stored.SHA256 == "" || slices.ContainsFunc(stored.Fractions, func(f any) bool { _, ok := f.(json.Number); return !ok }) {
		return stored.SHA256 != ""
	}
	record := s.record(stored.Fractions)
	return record[len(record)-1].Value != stored.SHA256
}

// checkAdmitted compares the number of admitted cells with the manifest.
func (m *manifest) checkAdmitted(byRole *[roleCount][]cell) error {
	found := 0
	for _, cells := range byRole {
		found += len(cells)
	}
	if found != m.Genes.FitCells {
		return fmt.Errorf("%s: genes.fit_cells is %d, but the raw files have %d admitted cells", m.path, m.Genes.FitCells, found)
	}
	return nil
}

// checkRoles compares the number of cells in each role with the manifest.
func (m *manifest) checkRoles(byRole *[roleCount][]cell) error {
	counts := make(map[string]struct{ listed, found int })
	for r, cells := range byRole {
		counts[role(r).String()] = struct{ listed, found int }{found: len(cells)}
	}
	for _, roles := range m.Roles {
		for name, listed := range roles {
			count := counts[name]
			count.listed += listed
			counts[name] = count
		}
	}
	delete(counts, excluded.String())
	var differences []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		if count := counts[name]; count.listed != count.found {
			differences = append(differences, fmt.Sprintf("%q has %d cells, not %d", name, count.found, count.listed))
		}
	}
	if differences != nil {
		return fmt.Errorf("%s: the role counts differ from the raw files, where %s", m.path, strings.Join(differences, "; "))
	}
	return nil
}

// manifestText returns a new manifest, as json.dumps with indent=2 would.
func manifestText(c *config, split pyjson.Object, screens []*screen, genes []string, fitCells int) []byte {
	var roles pyjson.Object
	for _, s := range screens {
		roles = append(roles, pyjson.Member{Key: s.context, Value: countRoles(s.roles)})
	}
	return asPython(bytes.TrimSpace(pyjson.Document(pyjson.Object{
		{Key: "runtime", Value: pyjson.Object{{Key: "config_sha256", Value: c.sha256}}},
		{Key: "targets", Value: pyjson.Object{{Key: "split", Value: split}}},
		{Key: "roles", Value: roles},
		{Key: "genes", Value: pyjson.Object{{Key: "hvg_gene_ids", Value: genes}, {Key: "fit_cells", Value: fitCells}}},
	})))
}

// countRoles counts the roles in the order that they first appear.
func countRoles(roles []role) pyjson.Object {
	var (
		counts [roleCount]int
		order  []role
	)
	for _, r := range roles {
		counts[r]++
		if counts[r] == 1 {
			order = append(order, r)
		}
	}
	var object pyjson.Object
	for _, r := range order {
		object = append(object, pyjson.Member{Key: r.String(), Value: counts[r]})
	}
	return object
}

// record returns the split with its hash, which is over compact JSON with
// sorted keys. fractions are spelled as in the config: 1 is not 1.0.
func (s *split) record(fractions []any) pyjson.Object {
	var targets pyjson.Object
	for part, name := range partNames {
		targets = append(targets, pyjson.Member{Key: name, Value: s.targets[part]})
	}
	record := pyjson.Object{{Key: "seed", Value: s.seed.jsonValue()}, {Key: "fractions", Value: fractions}, {Key: "targets", Value: targets}}
	digest := sha256.Sum256(asPython(pyjson.Append(nil, sortKeys(record))))
	return append(record, pyjson.Member{Key: "sha256", Value: fmt.Sprintf("%x", digest)})
}

func sortKeys(object pyjson.Object) pyjson.Object {
	sorted := slices.SortedFunc(slices.Values(object), func(a, b pyjson.Member) int { return strings.Compare(a.Key, b.Key) })
	for i, member := range sorted {
		if inner, ok := member.Value.(pyjson.Object); ok {
			sorted[i].Value = sortKeys(inner)
		}
	}
	return sorted
}

// Go escapes HTML's special characters, and Python does not. An escaped
// backslash is listed so that its second half never starts a match.
var unescapeHTML = strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&")

// asPython escapes the strings in JSON text as Python's json module does, in ASCII.
func asPython(text []byte) []byte {
	var out []byte
	for _, unit := range utf16.Encode([]rune(unescapeHTML.Replace(string(text)))) {
		if unit > '~' {
			out = fmt.Appendf(out, `\u%04x`, unit)
		} else {
			out = append(out, byte(unit))
		}
	}
	return out
}
