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
	// errPage means that the server has sent HTML in place of data.
	errPage = errors.New("the server has sent a web page, perhaps to log in; name the file itself")
	// errEmpty reports an empty response. No file that is read from a web server is
	// valid if empty, and the fault may be temporary.
	errEmpty = errors.New("the server has sent an empty file")
	// errForbidden is for 401 and 403. A bucket that may not be listed also answers 403
	// for an absent file.
	errForbidden = errors.New("the URL may need USER:PASSWORD@ or a new signature, or the server hides that the file is absent")
	// errMissing is for a file that the server's own metadata names.
	errMissing = errors.New("the server answers 404 for a file that should be there; if it was removed, consolidate the metadata again. Then open the source again, or run `shardfs refresh` on a mount")
)

// file describes a file. It asks the server once, and remembers only success. A 404
// gives [fs.ErrNotExist].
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

// required describes a file that must exist, so a 404 is an error other than absence.
func (s *Site) required(ctx context.Context, name string) (remote.File, error) {
	file, err := s.file(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		err = errMissing
	}
	return file, err
}

// optional describes a file that may be absent. absences are the errors that mean so.
//
// A server that is being restarted or redeployed may give such errors for everything,
// and an absent chunk reads as the fill value. So optional believes them only if the
// server then serves knownFile, and after that still reports the file as absent.
func (s *Site) optional(ctx context.Context, name, knownFile string, absences ...error) (remote.File, error) {
	isAbsence := func(err error) bool {
		return slices.ContainsFunc(absences, func(absence error) bool { return errors.Is(err, absence) })
	}
	file, err := s.file(ctx, name)
	if !isAbsence(err) {
		return file, err
	}
	err = s.conn.Retry(ctx, func(ctx context.Context) error {
		_, err := s.probe(ctx, knownFile, 1)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("the server answers 404 even for %s", knownFile)
	}
	if err != nil {
		return remote.File{}, fmt.Errorf("cannot tell whether it is absent: %w", err)
	}
	file, err = s.file(ctx, name)
	if isAbsence(err) {
		return remote.File{}, fs.ErrNotExist
	}
	return file, err
}

// probe describes a file by requesting its first length bytes. It caches the first page,
// since a read will follow. It avoids HEAD, which would not show whether ranges work,
// and which a signed URL does not allow.
func (s *Site) probe(ctx context.Context, name string, length int64) (remote.File, error) {
	observation, u := s.observations.Load()+1, s.address.at(name)
	resp, err := s.conn.Follow(ctx, s.request(u, fetch.Span{Length: length}))
	if err != nil {
		return remote.File{}, err
	}
	defer fetch.Discard(resp)
	f := remote.File{Name: name, Tag: tagOf(resp), ModTime: s.started, Observation: observation}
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
	// A server may answer 200 to a range that covers the whole file. Accept that only
	// with a tag, since otherwise it could be a message from a proxy. Without one, ask
	// for a single byte, so that the server has to show that it supports ranges.
	case f.Tag != "" && resp.ContentLength > 0 && resp.ContentLength <= remote.PageSize && fetch.IsWhole(resp, resp.ContentLength):
		sent, f.Size = fetch.Span{Length: resp.ContentLength}, resp.ContentLength
	case status == http.StatusOK && length > 1 && resp.ContentLength <= length:
		return s.probe(ctx, name, 1)
	default:
		sent, f.Size, err = fetch.Sent(resp)
	}
	s.observations.Add(1)
	if err != nil {
		return remote.File{}, err
	}
	if resp.Request.URL != u {
		s.redirected.Store(name, true)
	}
	if modified, err := http.ParseTime(resp.Header.Get("Last-Modified")); err == nil {
		f.ModTime = modified
	}
	// Without a tag a change cannot be detected, so make the key unique to this Site.
	f.Content = diskcache.KeyOf(u.String(), f.Size, cmp.Or(f.Tag, s.started.String()))
	if length < remote.PageSize || sent != (fetch.Span{Length: min(f.Size, remote.PageSize)}) {
		return f, nil
	}
	return f, s.conn.KeepFirstPage(f, resp.Body)
}

// tagOf returns a response's ETag, or else its Last-Modified, or else "".
func tagOf(resp *http.Response) string {
	return cmp.Or(strings.TrimPrefix(resp.Header.Get("ETag"), "W/"), resp.Header.Get("Last-Modified"))
}
