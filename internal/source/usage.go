package source

import "path/filepath"

// maxUsageDepth ends a walk through a cycle of links.
const maxUsageDepth = 8

// Usage returns the size of the files in a folder and below it.
func (p *Pool) Usage(dir string) (int64, error) { return p.usage(dir, maxUsageDepth) }

func (p *Pool) usage(dir string, depth int) (int64, error) {
	entries, err := p.List(dir)
	var total int64
	for i := 0; i < len(entries) && err == nil; i++ {
		var info Info
		if path := filepath.Join(dir, entries[i].Name); !entries[i].IsDir {
			info, err = p.Stat(path)
		} else if depth > 0 {
			info.Size, err = p.usage(path, depth-1)
		}
		total += info.Size
	}
	return total, err
}
