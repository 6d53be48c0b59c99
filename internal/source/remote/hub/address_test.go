package hub

import "testing"

func TestParseLink(t *testing.T) {
	t.Setenv("HF_ENDPOINT", "http://mirror.invalid/hub/")
	for link, want := range map[string]string{
		"https://huggingface.co/datasets/a/b":                               "hf://datasets/a/b",
		"https://hf.co/a/b/":                                                "hf://models/a/b",
		"https://huggingface.co/spaces/a/b/tree/refs/pr/3/c%20d":            "hf://spaces/a/b@refs/pr/3/c d",
		"https://huggingface.co/a/b/resolve/x%2Fy/100%25.h5?download=true":  "hf://models/a/b@x%2Fy/100%.h5",
		"https://huggingface.co/datasets/a/b/blob/main/tree/main/f#L1":      "hf://datasets/a/b@main/tree/main/f",
		"http://mirror.invalid/hub/datasets/a/b/tree/refs/convert/parquet/": "hf://datasets/a/b@refs/convert/parquet",
		"http://mirror.invalid/hub/releases/f.h5":                           "",
		"http://mirror.invalid/datasets/a/b":                                "",
		"https://huggingface.co.invalid/datasets/a/b":                       "",
		"https://user:word@huggingface.co/datasets/a/b":                     "",
		"https://huggingface.co/buckets/a/b/resolve/f.h5":                   "",
		"https://huggingface.co/datasets/a/b/tree/main/%2E%2E":              "",
	} {
		if a, isLink := ParseLink(link); isLink != (want != "") || isLink && a.String() != want {
			t.Errorf("%s: got %s, %v", link, a, isLink)
		}
	}
}
