package ahead

import "testing"

func TestNoUseHoldsMoreThanItLeavesFree(t *testing.T) {
	a := NewAccount(800)
	for use, want := range []int64{40, 20, 10} {
		if got := a.Take(Use(use), 1000, 10); got != want || a.Take(Use(use), 1, 10) != 0 {
			t.Errorf("use %d took %d pieces and perhaps more, want %d", use, got, want)
		}
	}
	a.Give(Downloads, 400)
	a.Give(Decoded, 200)
	if room := a.Room(Buffers); room != 300 {
		t.Errorf("buffers alone have room for %d more, want 300", room)
	}
}

func TestEveryReservationEnds(t *testing.T) {
	for name, end := range map[string]func(a *Account) bool{
		"its reader arrives": func(a *Account) bool { return a.Arrive("key") && !a.Arrive("key") },
		"it outgrows":        func(a *Account) bool { return a.Resize("key", 400) && !a.Resize("key", 401) },
		"it lapses": func(a *Account) bool {
			for range 100 {
				a.Arrive("other")
			}
			stood := a.Resize("key", 300)
			for range 200 {
				a.Arrive("other")
			}
			return stood
		},
	} {
		a := NewAccount(800)
		if !a.Reserve("key", 300, 100) || a.Reserve("key", 1, 0) || a.Reserve("other", 101, 0) {
			t.Fatal("want only the first reservation to be granted")
		}
		if asExpected := end(a); !asExpected || a.Room(Decoded) != 400 {
			t.Errorf("%s: got %v, and room for %d", name, asExpected, a.Room(Decoded))
		}
	}
}
