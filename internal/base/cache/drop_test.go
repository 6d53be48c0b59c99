package cache

import "testing"

func TestADroppedEntryIsLoadedAgainAndStaysWithItsHolder(t *testing.T) {
	c, key := New(1<<20), Key{Owner: NewOwner()}
	defer c.Close()
	get := func(value byte) *Entry {
		e, err := c.Bytes(key, 1, func(dst []byte) error { dst[0] = value; return nil })
		if err != nil {
			t.Fatal(err)
		}
		return e
	}
	get(1).Release()
	c.Drop(key)
	held := get(2)
	c.Drop(key)
	get(3).Release()
	old := held.Bytes()[0]
	held.Release()
	last := get(4)
	defer last.Release()
	if old != 2 || last.Bytes()[0] != 3 {
		t.Errorf("the holder had %d, and the cache has %d", old, last.Bytes()[0])
	}
}
