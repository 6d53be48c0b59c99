package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/shardfs/shardfs/internal/base/ahead"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/remote/fetch"
)

const (
	// maxRun is the most pages in one request. More pages arrive sooner in parallel requests.
	maxRun = 16
	// maxGap is the most unwanted pages that are fetched to join two requests into one.
	maxGap = 2
	// Up to minAlone bytes, a file is fetched in pages even for a range that has IsAlone set.
	minAlone = 8 * PageSize
)

// An object is one version of a file.
type object struct {
	backend *Backend
	file    File
	content *content
}

func (o *object) Info() source.Info { return o.backend.infoOf(o.file) }

func (o *object) CloseIdle() {}

// Read implements [source.Object].
func (o *object) Read(ctx context.Context, ranges []source.Range) (n int, err error) {
	if len(ranges) == 1 && ranges[0].IsAlone && o.file.Size > minAlone {
		return len(ranges[0].Data), o.readAlone(ctx, ranges[0])
	}
	arrived := time.Now()
	failedItself, err := o.readPages(ctx, ranges)
	if err != nil && !failedItself && time.Since(arrived) < parallel.RetryWithin {
		_, err = o.readPages(ctx, ranges)
	}
	if err != nil {
		return 0, err
	}
	for _, r := range ranges {
		n += len(r.Data)
	}
	return n, nil
}

// readPages fills ranges from the pages that they lie in. It reports whether a fetch that
// it began has failed. If none has, an error is that of a fetch in progress that it joined.
func (o *object) readPages(ctx context.Context, ranges []source.Range) (failedItself bool, err error) {
	var (
		c       = o.content
		read    pendingRead
		toFetch []int64
	)
	for _, r := range ranges {
		for at, dst := r.Offset, r.Data; len(dst) > 0; {
			page, length := at/PageSize, min(int64(len(dst)), PageSize-at%PageSize)
			if c.request(page, pageRead{&read, dst[:length], at % PageSize}) {
				if last := len(toFetch) - 1; last >= 0 && page-toFetch[last] <= maxGap+1 {
					toFetch = c.beginFetches(toFetch, toFetch[last]+1, page)
				}
				toFetch = append(toFetch, page)
			}
			at, dst = at+length, dst[length:]
		}
	}
	if len(ranges) == 1 && c.size > minSequence {
		c.mu.Lock()
		from, to := c.sequences.note(ranges[0].Offset, ranges[0].Offset+int64(len(ranges[0].Data)), toFetch != nil)
		c.mu.Unlock()
		o.Announce(ctx, from, to-from)
	}
	failedItself = o.load(ctx, toFetch)
	read.pending.Wait()
	return failedItself, read.err
}

// readAlone asks the server for exactly a range, unless that is in memory.
func (o *object) readAlone(ctx context.Context, r source.Range) error {
	page, length := r.Offset/PageSize, int64(len(r.Data))
	if (r.Offset+length-1)/PageSize == page && o.content.copyCached(page, pageRead{dst: r.Data, skip: r.Offset % PageSize}) {
		return nil
	}
	return o.backend.conn.Retry(ctx, func(ctx context.Context) error {
		body, err := o.backend.provider.Get(ctx, o.file, fetch.Span{Offset: r.Offset, Length: length})
		if err != nil {
			return err
		}
		defer body.Close()
		return readFull(body, r.Data, r.Offset)
	})
}

// Announce implements [source.Announcer]. It fetches as much of the range as the
// read-ahead budget allows.
func (o *object) Announce(ctx context.Context, offset, length int64) {
	account, end := o.backend.conn.memory.Ahead, min(offset+length, o.file.Size)
	if offset < 0 || end <= offset {
		return
	}
	first := offset / PageSize
	booked := account.Take(ahead.Downloads, (end-1)/PageSize+1-first, PageSize)
	toFetch := o.content.beginFetches(nil, first, first+booked)
	account.Give(ahead.Downloads, (booked-int64(len(toFetch)))*PageSize)
	if toFetch == nil {
		return
	}
	go func() {
		defer account.Give(ahead.Downloads, int64(len(toFetch))*PageSize)
		o.load(ctx, toFetch)
	}()
}

// Forget implements [source.Forgetter].
func (o *object) Forget(offset, length int64) {
	conn, c := o.backend.conn, o.content
	for page := max(offset, 0) / PageSize; page*PageSize < min(offset+length, c.size); page++ {
		conn.Disk.Remove(c.diskKey(page))
		conn.memory.Drop(c.memoryKey(page))
	}
}

// load gets pages from the disk cache or else from the server. The caller has begun
// their fetches, and load finishes every one, with data or with an error. It reports
// whether any has failed.
func (o *object) load(ctx context.Context, toFetch []int64) (failed bool) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	runs := runsOf(toFetch)
	_ = parallel.For(len(runs), fetch.MaxRequests/2, func(i int) error { // each page gets its own error
		missing := runsOf(o.fromDisk(runs[i]))
		return parallel.For(len(missing), len(missing), func(k int) error {
			left := missing[k]
			// One failure fails the whole read, so cancel the other runs.
			if err := parallel.Safely(func() error { return o.download(ctx, &left) }); err != nil {
				fail(err)
			}
			for _, page := range left {
				o.content.finishFetch(page, nil, context.Cause(ctx))
			}
			return nil
		})
	})
	return ctx.Err() != nil
}

// runsOf splits pages into runs of consecutive ones, each for one request.
func runsOf(pages []int64) (runs [][]int64) {
	for len(pages) > 0 {
		n := 1
		for n < min(len(pages), maxRun) && pages[n] == pages[n-1]+1 {
			n++
		}
		runs, pages = append(runs, pages[:n]), pages[n:]
	}
	return runs
}

// fromDisk finishes the fetches of the pages that the disk cache has, and returns the other pages.
func (o *object) fromDisk(pages []int64) (missing []int64) {
	conn, c := o.backend.conn, o.content
	if conn.Disk == nil {
		return pages
	}
	conn.diskTurns <- struct{}{}
	defer func() { <-conn.diskTurns }()
	buffer, err := conn.memory.Scratch(c.pageLength(0))
	if err != nil {
		return pages
	}
	defer buffer.Release()
	for _, page := range pages {
		if data, ok := conn.Disk.Get(c.diskKey(page), buffer.Bytes(), c.pageLength(page)); ok && len(data) == c.pageLength(page) {
			conn.fromDisk.Add(int64(len(data)))
			c.finishFetch(page, data, nil)
		} else {
			missing = append(missing, page)
		}
	}
	return missing
}

// download fetches a run of pages. As each arrives, it finishes its fetch and removes it
// from the run, so a retry after a broken connection asks only for the rest.
func (o *object) download(ctx context.Context, run *[]int64) error {
	conn, c := o.backend.conn, o.content
	return conn.Retry(ctx, func(ctx context.Context) error {
		offset := (*run)[0] * PageSize
		body, err := o.backend.provider.Get(ctx, o.file, fetch.Span{Offset: offset, Length: min(int64(len(*run))*PageSize, c.size-offset)})
		if err != nil {
			return err
		}
		defer body.Close()
		buffer, err := conn.memory.Scratch(c.pageLength(0))
		if err != nil {
			return err
		}
		defer buffer.Release()
		for ; len(*run) > 0; *run = (*run)[1:] {
			page := (*run)[0]
			data := buffer.Bytes()[:c.pageLength(page)]
			if err := readFull(body, data, page*PageSize); err != nil {
				return err
			}
			if o.file.Digest.rejects(data) {
				return fetch.Transient(errors.New("the server has sent other bytes than the hash in its listing stands for"))
			}
			// Write to disk first, since a command may exit as soon as it has its bytes.
			conn.Disk.Put(c.diskKey(page), data)
			c.finishFetch(page, data, nil)
		}
		return nil
	})
}

// readFull fills data from body. Its errors are transient, and name the offset in the file.
func readFull(body io.Reader, data []byte, offset int64) error {
	_, err := io.ReadFull(body, data)
	if err != nil {
		return fetch.Transient(fmt.Errorf("at byte %d: %w", offset, err))
	}
	return nil
}

// Parse reads a whole file and passes it to parse. A provider uses it for files that it
// needs itself, such as metadata. If parse fails, the file is dropped from the caches.
func (c *Connection) Parse(ctx context.Context, provider Provider, file File, parse func([]byte) error) error {
	o, data := &object{&Backend{conn: c, provider: provider}, file, c.contentOf(file)}, make([]byte, file.Size)
	if _, err := o.Read(ctx, []source.Range{{Data: data}}); err != nil {
		return err
	}
	err := parse(data)
	if err != nil {
		o.Forget(0, file.Size)
	}
	return err
}

// KeepFirstPage reads the first page of a file from body into the caches. A provider
// uses it when the response that describes a file also has its first bytes.
func (c *Connection) KeepFirstPage(file File, body io.Reader) error {
	content := c.contentOf(file)
	buffer, err := c.memory.Scratch(content.pageLength(0))
	if err != nil {
		return err
	}
	defer buffer.Release()
	err = readFull(body, buffer.Bytes(), 0)
	if err == nil {
		c.Disk.Put(content.diskKey(0), buffer.Bytes())
		content.keep(0, buffer.Bytes())
	}
	return err
}
