package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source/diskcache"
	"github.com/shardfs/shardfs/internal/source/remote"
	"github.com/shardfs/shardfs/internal/source/remote/fetch"
)

var (
	// errPage means that the server has sent a page for people in place of data.
	errPage = errors.New("the server has sent a web page, perhaps to log in; name the file itself")
	// errEmpty may pass, and no file that a web server is asked for is sound if empty.
	errEmpty = errors.New("the server has sent an empty file")
	// errForbidden is also how a bucket that may not be listed answers for an absent file.
	errForbidden = errors.New("the URL may need USER:PASSWORD@ or a new signature, or the server hides that the file is absent")
	// errMissing is for a file that the server's own metadata names.
	errMissing = errors.New("the server answers 404 for a file that should be there; if it was removed, consolidate the metadata again. Then open the source again, or run `shardfs refresh` on a mount")
)

// file asks the server about a file, unless it has described it already. It takes
// a 404 for [fs.ErrNotExist], and remembers neither that nor any other failure.
func (s *Site) file(ctx context.Context, name string) (remote.File, error) {
	probe, _ := s.probes.LoadOrStore(name, parallel.Once(func() (found remote.File, err error) {
		err = s.conn.Retry(ctx, func(ctx context.Context) (err error) {
			found, err = s.probe(ctx, name, remote.PageSize)
			return err
		})
		return found, err
	}))
	return probe.(func() (remote.File, error))()
}

// required is file for one that is known to be there.
func (s *Site) required(ctx context.Context, name string) (remote.File, error) {
	file, err := s.file(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		err = errMissing
	}
	return file, err
}

// optional is file for one that may be absent, which the errors in absences say.
//
// A server that is being restarted or redeployed may answer so for everything, and
// an absent chunk reads as the fill value. So absence counts only if the server
// then serves witness, a file that it has described, and then says the same again.
func (s *Site) optional(ctx context.Context, name, witness string, absences ...error) (remote.File, error) {
	isAbsence := func(err error) bool {
		return slices.ContainsFunc(absences, func(absence error) bool { return errors.Is(err, absence) })
	}
	file, err := s.file(ctx, name)
	if !isAbsence(err) {
		return file, err
	}
	err = s.conn.Retry(ctx, func(ctx context.Context) error {
		_, err := s.probe(ctx, witness, 1)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("the server answers 404 even for %s", witness)
	}
	if err != nil {
		return remote.File{}, fmt.Errorf("cannot tell whether it is absent: %w", err)
	}
	if file, err = s.file(ctx, name); isAbsence(err) {
		return remote.File{}, fs.ErrNotExist
	}
	return file, err
}

// probe asks for the start of a file. It keeps the first page, since a read will
// follow. HEAD would not show whether ranges work, and a signed URL does not allow it.
func (s *Site) probe(ctx context.Context, name string, length int64) (remote.File, error) {
	look, u := s.looks.Load()+1, s.address.at(name)
	resp, err := s.conn.Follow(ctx, s.request(u, fetch.Span{Length: length}))
	if err != nil {
		return remote.File{}, err
	}
	defer fetch.Discard(resp)
	f := remote.File{Name: name, Tag: tagOf(resp), ModTime: s.started, Look: look}
	var sent fetch.Span
	switch status := resp.StatusCode; {
	case status == http.StatusNotFound:
		err = fs.ErrNotExist
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		err = fmt.Errorf("%w; %w", fetch.Refusal(resp), errForbidden)
	case status/100 == 2 && strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html"):
		err = errPage
	case status == http.StatusRequestedRangeNotSatisfiable, status/100 == 2 && resp.ContentLength == 0:
		err = errEmpty
	// A range that covers a whole file may get 200. Without a version that could as
	// well be a message from a proxy, so the server has to show that it knows ranges.
	case f.Tag != "" && resp.ContentLength > 0 && resp.ContentLength <= remote.PageSize && fetch.IsWhole(resp, resp.ContentLength):
		sent, f.Size = fetch.Span{Length: resp.ContentLength}, resp.ContentLength
	case status == http.StatusOK && length > 1 && resp.ContentLength <= length:
		return s.probe(ctx, name, 1)
	default:
		sent, f.Size, err = fetch.Sent(resp)
	}
	s.looks.Add(1)
	if err != nil {
		return remote.File{}, err
	}
	if resp.Request.URL != u {
		s.redirected.Store(name, true)
	}
	if modified, err := http.ParseTime(resp.Header.Get("Last-Modified")); err == nil {
		f.ModTime = modified
	}
	// Without a tag nothing shows that the file is still the same, so no other run may use its pages.
	f.Content = diskcache.KeyOf(u.String(), f.Size, cmp.Or(f.Tag, s.started.String()))
	if length < remote.PageSize || sent != (fetch.Span{Length: min(f.Size, remote.PageSize)}) {
		return f, nil
	}
	return f, s.conn.KeepFirstPage(f, resp.Body)
}

// tagOf returns what tells a response's version from others, if anything does.
func tagOf(resp *http.Response) string {
	return cmp.Or(strings.TrimPrefix(resp.Header.Get("ETag"), "W/"), resp.Header.Get("Last-Modified"))
}
