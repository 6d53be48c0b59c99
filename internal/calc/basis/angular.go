package basis

import "math"

// This is how the overlap of two shells is computed. A primitive on atom A is
// C_lm(r−A)·exp(−a|r−A|²), where C_lm is a real solid harmonic. The method has
// three steps:
//
//  1. The product of two Gaussians, on A and B, is one Gaussian with the exponent
//     p = a+b, times exp(−μR²) with μ = ab/p and R = B−A. Its centre P lies on
//     the line between them: P−A = (b/p)·R and P−B = −(a/p)·R.
//  2. The addition theorem moves a solid harmonic to another centre:
//     C_lm(r+d) = Σ T_lm,kq(d)·C_kq(r), over k ≤ l. T is homogeneous of degree
//     l−k, so T(P−A) and T(P−B) are both multiples of T(R).
//  3. Harmonics around P are orthogonal, so only terms with equal k and q remain.
//
// The overlap is then Σ_k radial_k · Σ_q T_lm,kq(R)·T_l'm',kq(R). The angular
// part has no exponents in it, so one T serves all shells of a pair of atoms.
// This file computes T, and radial.go the radial factors.
//
// The recurrences for the harmonics and their addition theorem are those of
// Helgaker, Jørgensen and Olsen, Molecular Electronic-Structure Theory (2000).

// harmonicCount is the number of harmonics up to maxL. Tables hold harmonic
// (l, m) at l² + orcaPlace(m), with ORCA's sign.
const harmonicCount = (maxL + 1) * (maxL + 1)

// A translation is T(R), indexed by harmonic (l, m) and then by harmonic (k, q).
type translation [harmonicCount][harmonicCount]float64

// translationScale holds the ratios of realScale, which turns the real or the
// imaginary part of a scaled complex harmonic into ORCA's real harmonic. These
// have Racah's normalisation, in which C_l0 is z^l on the z axis.
var translationScale = func() (ratios translation) {
	var realScale [harmonicCount]float64
	for l := range maxL + 1 {
		for m := -l; m <= l; m++ {
			scale := math.Sqrt(math.Gamma(float64(l+m+1)) * math.Gamma(float64(l-m+1)))
			if m != 0 {
				scale *= math.Sqrt2
			}
			if (m%2 != 0) != hasORCASign(m) {
				scale = -scale
			}
			realScale[l*l+orcaPlace(m)] = scale
		}
	}
	for i := range ratios {
		for j := range ratios[i] {
			ratios[i][j] = realScale[i] / realScale[j]
		}
	}
	return ratios
}()

// scaledHarmonics holds the complex solid harmonics R_lm at [l][m+maxM],
// scaled so that their addition theorem has no coefficients. Those with
// |m| > l are 0.
type scaledHarmonics [maxL + 1][2*maxM + 1]complex128

const maxM = 2 * maxL

func (h *scaledHarmonics) compute(d [3]float64, upTo int) {
	square := squaredLength(d)
	h[0][maxM] = 1
	for l := 1; l <= upTo; l++ {
		h[l][maxM+l] = times(complex(d[0], d[1])*h[l-1][maxM+l-1], -1/float64(2*l))
		for m := range l {
			value := times(h[l-1][maxM+m], float64(2*l-1)*d[2])
			if l >= 2 {
				value -= times(h[l-2][maxM+m], square)
			}
			h[l][maxM+m] = times(value, 1/float64((l+m)*(l-m)))
		}
		for m := 1; m <= l; m++ {
			value := h[l][maxM+m]
			h[l][maxM-m] = times(complex(real(value), -imag(value)), minusOneTo(m))
		}
	}
}

func times(z complex128, factor float64) complex128 { return complex(real(z)*factor, imag(z)*factor) }
func minusOneTo(power int) float64                  { return float64(1 - 2*(power&1)) }

// compute fills in T(d) for l up to upTo and k up to depth. The theorem for
// complex harmonics is R_lm(r+d) = Σ R_kq(r)·R_l−k,m−q(d). The terms q and −q
// together give the factors of the real and the imaginary part of R_kq(r).
func (t *translation) compute(h *scaledHarmonics, d [3]float64, upTo, depth int) {
	h.compute(d, upTo)
	for l := range upTo + 1 {
		for m := range l + 1 {
			cosine, sine := l*l+orcaPlace(m), l*l+orcaPlace(-m)
			t[cosine][cosine], t[sine][sine] = 1, 1 // where k = l, the rest stays 0
			for k := range min(l-1, depth) + 1 {
				rest := &h[l-k]
				t.set(cosine, sine, k*k, rest[maxM+m])
				for q := 1; q <= k; q++ {
					u, v := rest[maxM+m-q], times(rest[maxM+m+q], minusOneTo(q))
					t.set(cosine, sine, k*k+2*q-1, u+v)
					t.set(cosine, sine, k*k+2*q, complex(imag(v)-imag(u), real(u)-real(v)))
				}
			}
		}
	}
}

// set stores a factor for the harmonics m and −m. For m = 0 both are the same harmonic, and
// the real part must win, so it is written last.
func (t *translation) set(cosine, sine, column int, value complex128) {
	t[sine][column] = imag(value) * translationScale[sine][column]
	t[cosine][column] = real(value) * translationScale[cosine][column]
}
