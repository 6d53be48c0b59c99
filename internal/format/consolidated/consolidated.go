// Package consolidated reads Zarr's consolidated metadata, which is a copy of all
// metadata of a hierarchy in one file at its root.
package consolidated

import (
	"encoding/json"
	"fmt"
	"path"

	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/source/remote/web"
)

// Parsers tell a [web.Site] which folders it has.
var Parsers = web.Parsers{V3: parseV3, V2: parseV2}

func parseV3(text []byte) ([]web.Document, error) {
	type node struct {
		Type string `json:"node_type"`
	}
	var root struct {
		node
		Consolidated *struct{ Metadata map[string]node } `json:"consolidated_metadata"`
	}
	if err := json.Unmarshal(pyjson.Strict(text), &root); err != nil {
		return nil, fmt.Errorf("its zarr.json is damaged: %w", err)
	}
	documents := []web.Document{{Path: "zarr.json", OfArray: root.Type != "group"}}
	if documents[0].OfArray {
		return documents, nil
	} else if root.Consolidated == nil {
		return nil, web.ErrNotConsolidated
	}
	for name, member := range root.Consolidated.Metadata {
		documents = append(documents, web.Document{Path: name + "/zarr.json", OfArray: member.Type != "group"})
	}
	return documents, nil
}

func parseV2(text []byte) (documents []web.Document, err error) {
	var root struct{ Metadata map[string]json.RawMessage }
	if err := json.Unmarshal(pyjson.Strict(text), &root); err != nil {
		return nil, fmt.Errorf("its .zmetadata is damaged: %w", err)
	}
	for name, text := range root.Metadata {
		var attrs map[string]json.RawMessage
		isEmptyAttrs := path.Base(name) == ".zattrs" && json.Unmarshal(text, &attrs) == nil && len(attrs) == 0
		documents = append(documents, web.Document{Path: name, OfArray: path.Base(name) == ".zarray", IsEmptyAttrs: isEmptyAttrs})
	}
	return documents, nil
}
