package verify

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/shardfs/shardfs/internal/omol"
	"github.com/shardfs/shardfs/internal/omol/basis"
)

// maxMisfits bounds the findings that wait for the verdict on their store.
const maxMisfits = 10_000

// A storeFit is how the calculations of one store fit the basis of OMol25 in
// ORCA's order. One that does not is damaged, unless none of the store does: the
// store is then in another basis or order, which is no fault.
type storeFit struct {
	// confirmed says that a calculation of several atoms fits. A single atom can
	// be orthonormal in another order too.
	confirmed bool
	// misfits wait until the store is confirmed. Those past maxMisfits are only counted.
	misfits []string
	count   int64
}

// fits holds the storeFit of each store, by its path.
type fits struct {
	mu     sync.Mutex // guards stores and their content
	stores map[string]*storeFit
}

// checkOrthonormal tests CᵀSC = I, and returns an error for certain damage. What
// may be a whole store's convention waits for [Physics.finish].
func (p *Physics) checkOrthonormal(calc omol.Calc, path string) error {
	if has, err := hasCoefficients(calc); !has || err != nil {
		return err
	}
	m, err := calc.Molecule()
	if err == nil {
		// A ninth of the orbitals are occupied, and each takes 16 bytes a function.
		release := reserve(2 * int64(m.Len()) * int64(m.Len()))
		err = m.CheckOrthonormal()
		release()
	}
	if errors.Is(err, omol.ErrNotDownloaded) {
		return nil
	}
	refusal, _ := errors.AsType[*basis.NotOrthonormalError](err)
	if misfit := errors.Is(err, omol.ErrOtherBasis) || refusal != nil && !refusal.OnlyVirtual; err != nil && !misfit {
		return err
	}

	p.fits.mu.Lock()
	defer p.fits.mu.Unlock()
	store := p.fits.of(storeOf(calc.Shard.Dir()))
	switch {
	case err == nil:
		p.Orthonormal.Add(1)
		store.confirmed = store.confirmed || len(m.Numbers) > 1
	case store.confirmed:
		return err
	default:
		if store.count++; store.count <= maxMisfits {
			store.misfits = append(store.misfits, fmt.Sprintf("%s: %v", path, err))
		}
	}
	return nil
}

// storeOf returns the folder that holds a shard's tier, or else the shard's own
// folder, as when a dataset was copied out of its store.
func storeOf(shard string) string {
	if i := strings.LastIndex(shard, "/p2/"); i >= 0 {
		return shard[:i]
	}
	return shard[:max(strings.LastIndexByte(shard, '/'), 0)]
}

func (f *fits) of(store string) *storeFit {
	if f.stores == nil {
		f.stores = make(map[string]*storeFit)
	}
	if f.stores[store] == nil {
		f.stores[store] = &storeFit{}
	}
	return f.stores[store]
}

func hasCoefficients(calc omol.Calc) (bool, error) {
	layout := calc.Shard.Layout
	for i := 0; i < len(layout.Spins) && layout.HasOrbitals; i++ {
		if rows, err := calc.Rows(layout.Spins[i].Coefficients); rows > 0 || err != nil && !errors.Is(err, omol.ErrNotDownloaded) {
			return rows > 0, err
		}
	}
	return false, nil
}

// finish warns of each store that is wholly in another basis or order, and
// returns the misfits of the others.
func (p *Physics) finish() (lines []string, damaged int64) {
	for _, path := range slices.Sorted(maps.Keys(p.fits.stores)) {
		store := p.fits.stores[path]
		slices.Sort(store.misfits)
		switch {
		case store.count == 0:
		case store.confirmed:
			lines, damaged = append(lines, store.misfits...), damaged+store.count
			if store.count > maxMisfits {
				lines = append(lines, fmt.Sprintf("%s: %d more calculations do not fit %s in ORCA's order", path, store.count-maxMisfits, basis.Name))
			}
		default:
			p.Log.Warn("the store is in another basis or order than "+basis.Name+" in ORCA's, so CᵀSC = I cannot be checked and --with cannot reorder its matrices",
				"store", path, "calculations", store.count, "first", store.misfits[0])
		}
	}
	return lines, damaged
}
