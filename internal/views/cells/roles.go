package cells

import (
	"crypto/sha256"
	"math"
)

// A role is what a cell may be used for.
type role uint8

const (
	excluded role = iota
	controlTrain
	controlInference
	dynamicsTrain
	iidTest // the first of the sealed roles
	perturbationValidation
	perturbationTest
	contextTest
	doubleValidation
	doubleTest
	roleCount
)

var roleNames = [roleCount]string{
	"excluded", "control_train", "control_inference", "dynamics_train", "iid_test",
	"perturbation_ood_validation", "perturbation_ood_test", "context_ood_test",
	"double_ood_validation_locked", "double_ood_test",
}

func (r role) String() string { return roleNames[r] }

// admitted reports whether a representation may be fitted on cells of this role.
func (r role) admitted() bool { return r != excluded && r < iidTest }

// The target of control cells, and the contexts that have roles.
const (
	controlTarget    = "non-targeting"
	trainingContext  = "K562"
	inferenceContext = "RPE1"
)

// contextRoles gives, for each context, the role of its control cells and the role
// of the cells whose target is in each part of the split. All cells of other
// contexts are excluded.
var contextRoles = map[string]struct {
	control role
	byPart  [parts]role
}{
	trainingContext:  {controlTrain, [parts]role{dynamicsTrain, perturbationValidation, perturbationTest}},
	inferenceContext: {controlInference, [parts]role{contextTest, doubleValidation, doubleTest}},
}

// assignRoles gives every cell of s its role.
func (s *screen) assignRoles(split *split, c *config) {
	roles := contextRoles[s.context]
	byTarget := make(map[string]role)
	for part, targets := range split.targets {
		for _, target := range targets {
			byTarget[target] = roles.byPart[part]
		}
	}
	byTarget[controlTarget] = roles.control

	s.roles = make([]role, s.X.Cells)
	training := make(map[string][]int)
	for row, target := range s.targets.Values {
		if !s.targets.Missing(row) {
			s.roles[row] = byTarget[target]
		}
		if s.roles[row] == dynamicsTrain {
			training[target] = append(training[target], row)
		}
	}
	for _, rows := range training {
		shuffle(rows, func(row int) [sha256.Size]byte { return split.seed.digest("iid", s.cellID(row)) })
		for _, row := range rows[:heldOut(len(rows), c.iidFraction, c.populationSize)] {
			s.roles[row] = iidTest
		}
	}
}

// heldOut returns how many of a training target's cells are kept for testing. That
// is the given fraction, but at least population cells, and it leaves at least
// population cells for training.
func heldOut(cells int, fraction float64, population int) int {
	wanted := max(population, int(math.RoundToEven(fraction*float64(cells))))
	// With fewer cells than population the end is negative, and counts from the back.
	return sliceEnd(min(wanted, cells-population), cells)
}

// sliceEnd returns the length of Python's items[:end], where a negative end
// counts from the back.
func sliceEnd(end, length int) int {
	if end < 0 {
		end += length
	}
	return min(max(end, 0), length)
}
