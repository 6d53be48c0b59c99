package journal

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestARepeatedErrorIsLoggedOncePerPeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		j := New(slog.NewTextHandler(&out, nil))
		for range 2 {
			for i := range 1000 {
				j.Logger().With("shard", "a").Error("bad CRC", slog.Group("request", "path", i))
			}
			j.Logger().With("shard", "b").Error("bad CRC")
			time.Sleep(period)
			synctest.Wait()
		}
		for _, want := range []string{"shard=a", "shard=b", "count=999"} {
			if strings.Count(out.String(), want) != 2 {
				t.Errorf("want %s twice in:\n%s", want, &out)
			}
		}
		if recent := j.Recent(); len(recent) != 2 || recent[0].Count != 2000 || recent[0].Message != "bad CRC shard=a" {
			t.Errorf("recent problems: %+v", recent)
		}
	})
}

func TestDistinctErrorsAreBounded(t *testing.T) {
	var out bytes.Buffer
	j := New(slog.NewTextHandler(&out, nil))
	for i := range 10 * maxPerPeriod {
		j.Logger().Warn("left out", "shard", i)
	}
	j.Logger().Info("refreshed")
	if lines := strings.Count(out.String(), "\n"); lines != maxPerPeriod+1 || len(j.Recent()) != maxRecent {
		t.Errorf("%d lines, %d recent problems", lines, len(j.Recent()))
	}
}
