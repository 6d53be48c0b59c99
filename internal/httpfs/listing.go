package httpfs

import (
	"bufio"
	"fmt"
	"net/http"
	"unicode/utf8"

	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

// sendListing streams the names in dir as a JSON list, so its memory does not grow with
// their number.
func sendListing(w *response, r *http.Request, dir views.Dir) error {
	n, err := dir.Len()
	if err != nil {
		return err
	}
	if err := tree.CheckWalkable(n); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	if r.Method == http.MethodHead {
		return nil
	}
	out, separator := bufio.NewWriterSize(w, 32<<10), ""
	_ = out.WriteByte('[') // out keeps its first error
	for i := range n {
		entry, ok := dir.Entry(i)
		if !ok {
			continue
		}
		if entry.IsDir {
			entry.Name += "/"
		}
		if _, err := out.Write(appendName(append(out.AvailableBuffer(), separator...), entry.Name)); err != nil {
			return err
		}
		separator = ",\n"
	}
	_, _ = out.WriteString("]\n")
	return out.Flush()
}

// appendName appends name as a JSON string. A byte that is not UTF-8 becomes a lone
// surrogate, as in Python's file names. encoding/json would replace it with U+FFFD, and the
// client could then not open the file.
func appendName(dst []byte, name string) []byte {
	dst = append(dst, '"')
	for len(name) > 0 {
		r, size := utf8.DecodeRuneInString(name)
		switch {
		case r == utf8.RuneError && size == 1:
			dst = fmt.Appendf(dst, `\udc%02x`, name[0])
		case r < ' ' || r == '"' || r == '\\':
			dst = fmt.Appendf(dst, `\u%04x`, r)
		default:
			dst = append(dst, name[:size]...)
		}
		name = name[size:]
	}
	return append(dst, '"')
}
