package cells

import (
	"crypto/sha256"
	"fmt"
	"math"
	"math/big"
	"slices"

	"github.com/shardfs/shardfs/internal/format/pyyaml"
	"github.com/shardfs/shardfs/internal/source"
)

// These are the paths within an experiment's folder.
const (
	configFile   = "configs/replogle.yaml"
	manifestFile = "manifests/replogle_v1.json"
	rawFolder    = "data/raw"
)

const (
	admissionPolicy = "controls_and_k562_dynamics_train_only"
	maxConfigSize   = 1 << 20
	maxTokenLimit   = 1 << 20
)

// A config is an experiment's settings.
type config struct {
	path   string
	sha256 string
	inputs source.Inputs
	root   pyyaml.Node

	contexts       []rawFile
	iidFraction    float64
	populationSize int
	librarySize    float64
	maxTokens      int
}

// A rawFile holds the cells of one context, which is a cell line.
type rawFile struct {
	context, path string
	file          source.Path
}

func readConfig(experiment source.Path) (*config, error) {
	c := &config{path: experiment.Join(configFile).String()}
	text, info, err := experiment.Join(configFile).ReadFile(maxConfigSize)
	if err != nil {
		return nil, err
	}
	c.sha256, c.inputs = fmt.Sprintf("%x", sha256.Sum256(text)), info.Inputs()
	if c.root, err = pyyaml.Parse(text); err != nil {
		experiment.Join(configFile).Forget()
		return nil, fmt.Errorf("%s: %w", c.path, err)
	}
	s := c.settings()
	policy := c.root.Get("stage1", "admission_policy")
	s.expect(policy, policy.Scalar() == admissionPolicy, fmt.Sprintf("%q", admissionPolicy))
	c.contexts = s.rawFiles(c.root.Get("data"), experiment)
	c.iidFraction = s.number(c.root.Get("split", "iid_test_fraction"), 0, 1)
	c.populationSize = s.integer(c.root.Get("split", "population_size"), 0, math.MaxInt32)
	c.librarySize = s.number(c.root.Get("data", "library_size"), math.SmallestNonzeroFloat32, math.MaxFloat32)
	c.maxTokens = s.integer(c.root.Get("stage1", "max_tokens"), 1, maxTokenLimit)
	return c, s.err
}

// seed returns the seed, which only masking seeds and a new manifest need.
func (c *config) seed() (seed, error) {
	node, s := c.root.Get("seed"), c.settings()
	result, ok := newSeed(node.Scalar())
	s.expect(node, ok, "a number or text")
	return result, s.err
}

// settings reads values from a config, and keeps the first error.
type settings struct {
	path string
	err  error
}

func (c *config) settings() *settings { return &settings{path: c.path} }

func (s *settings) expect(node pyyaml.Node, ok bool, wanted string) {
	if ok || s.err != nil {
		return
	}
	found := ""
	switch value := node.Scalar().(type) {
	case nil:
		if !node.Exists() {
			found = ", but is missing"
		}
	case string:
		found = fmt.Sprintf(", but is the text %q", value)
	default:
		found = fmt.Sprint(", but is ", value)
	}
	s.err = fmt.Errorf("%s: %s must be %s%s", s.path, node.Path(), wanted, found)
}

func (s *settings) text(node pyyaml.Node) string {
	text, ok := node.Scalar().(string)
	s.expect(node, ok, "text")
	return text
}

func (s *settings) number(node pyyaml.Node, least, most float64) float64 {
	number, ok := node.Scalar().(float64)
	if integer, whole := node.Scalar().(*big.Int); whole {
		number, _ = integer.Float64()
		ok = true
	}
	s.expect(node, ok, "a number (YAML 1.1 spells 1e4 as 1.0e+4)")
	s.expect(node, number >= least && number <= most, fmt.Sprintf("from %.3g to %.3g", least, most))
	return number
}

func (s *settings) integer(node pyyaml.Node, least, most int64) int {
	integer, ok := node.Scalar().(*big.Int)
	ok = ok && integer.IsInt64() && integer.Int64() >= least && integer.Int64() <= most
	s.expect(node, ok, fmt.Sprintf("an integer from %d to %d", least, most))
	if !ok {
		return 0
	}
	return int(integer.Int64())
}

func (s *settings) rawFiles(data pyyaml.Node, experiment source.Path) []rawFile {
	var files []rawFile
	contexts := data.Get("contexts")
	for _, item := range contexts.Items() {
		context := s.text(item)
		s.expect(item, !slices.ContainsFunc(files, func(f rawFile) bool { return f.context == context }), "a context not yet listed")
		path := s.text(data.Get("files", context, "filename"))
		if s.err != nil {
			return nil
		}
		var file source.Path
		if file, s.err = experiment.Join(rawFolder).Follow(path); s.err != nil {
			return nil
		}
		files = append(files, rawFile{context, file.String(), file})
	}
	s.expect(contexts, len(files) > 0, "a list of names")
	return files
}
