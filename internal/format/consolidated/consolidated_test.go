package consolidated

import (
	"slices"
	"testing"

	"github.com/shardfs/shardfs/internal/source/remote/web"
)

func TestPythonsJSONIsRead(t *testing.T) {
	got, err := parseV3([]byte("\ufeff" + `{"node_type": "group", "consolidated_metadata": {"metadata": {"NaN": {"node_type": "array", "fill_value": NaN}}}}`))
	if want := []web.Document{{Path: "zarr.json"}, {Path: "NaN/zarr.json", OfArray: true}}; err != nil || !slices.Equal(got, want) {
		t.Errorf("format 3 gives %v and %v", got, err)
	}
	for text, isEmpty := range map[string]bool{`{}`: true, `{"limit": -Infinity}`: false} {
		got, err := parseV2([]byte(`{"metadata": {"x/.zattrs": ` + text + `}}`))
		if want := []web.Document{{Path: "x/.zattrs", IsEmptyAttrs: isEmpty}}; err != nil || !slices.Equal(got, want) {
			t.Errorf("the attributes %s give %v and %v", text, got, err)
		}
	}
}
