// Package s3 is the [remote.Provider] of a prefix or an object in an S3 bucket, at
// AWS or on another server that speaks its protocol.
//
// The version of a file is the ETag that it had when it was first listed.
package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	api "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/diskcache"
	"github.com/shardfs/shardfs/internal/source/remote"
	"github.com/shardfs/shardfs/internal/source/remote/fetch"
)

// An Address is a prefix or an object in a bucket.
type Address struct {
	Bucket string
	Key    string // without a slash at its end
}

var addressPattern = regexp.MustCompile(`(?s)^s3://(\w[\w.-]*)(?:/(.*))?$`)

// Parse reads s3://BUCKET/PREFIX.
func Parse(text string) (Address, error) {
	match := addressPattern.FindStringSubmatch(text)
	if match == nil {
		return Address{}, errors.New("a source in S3 is s3://BUCKET/PREFIX; credentials and the server come from the AWS_* variables")
	}
	return Address{match[1], strings.TrimRight(match[2], "/")}, nil
}

func (a Address) String() string { return strings.TrimSuffix("s3://"+a.Bucket+"/"+a.Key, "/") }

// key returns that of a name below a. Keys are no paths, so nothing is cleaned.
func (a Address) key(name string) string {
	if name == "." {
		return a.Key
	}
	return a.prefix(".") + name
}

// prefix returns what the keys below a folder start with.
func (a Address) prefix(dir string) string {
	if key := a.key(dir); key != "" {
		return key + "/"
	}
	return ""
}

// A Bucket is the objects at an address, each as it was first listed.
type Bucket struct {
	*remote.Index
	client  *Client
	address Address
	looks   atomic.Int64
	started time.Time // stands in for a time that the server does not tell
}

// New returns the store at an address, and sends no request yet.
func New(client *Client, address Address) *Bucket {
	s := &Bucket{client: client, address: address, started: time.Now()}
	s.Index = remote.NewIndex(client.fetch, s)
	return s
}

// Locate implements [remote.Provider].
func (s *Bucket) Locate(name string) string {
	return Address{s.address.Bucket, s.address.key(name)}.String()
}

// Looks implements [remote.Provider].
func (s *Bucket) Looks() int64 { return s.looks.Load() }

// Folder implements [remote.Lister]. S3 has no folders, and so no times for them.
func (s *Bucket) Folder(name string) remote.File {
	return remote.File{Name: name, IsDir: true, ModTime: time.Unix(0, 0)}
}

// Page implements [remote.Lister].
func (s *Bucket) Page(ctx context.Context, dir string, deep bool, cursor string) ([]remote.File, string, error) {
	in := &api.ListObjectsV2Input{Prefix: new(s.address.prefix(dir))}
	if !deep {
		in.Delimiter = new("/")
	}
	if cursor != "" {
		in.ContinuationToken = &cursor
	}
	return s.list(ctx, in)
}

func (s *Bucket) list(ctx context.Context, in *api.ListObjectsV2Input) (files []remote.File, next string, err error) {
	in.Bucket, in.EncodingType = &s.address.Bucket, types.EncodingTypeUrl // XML cannot hold every key
	look := s.looks.Load() + 1
	out, err := call(ctx, s.client, s.client.api.ListObjectsV2, in)
	if statusOf(err) == http.StatusForbidden {
		return nil, "", fmt.Errorf("%w: %w", remote.ErrCannotList, s.client.explain(err))
	} else if err != nil {
		return nil, "", s.client.explain(err)
	}
	s.looks.Add(1)
	next = aws.ToString(out.NextContinuationToken)
	if out.IsTruncated == nil || *out.IsTruncated && next == "" {
		return nil, "", errors.New("the server's answer is no listing of version 2; is AWS_ENDPOINT_URL right?")
	} else if !*out.IsTruncated {
		next = ""
	}
	objects := out.Contents
	for _, p := range out.CommonPrefixes {
		objects = append(objects, types.Object{Key: p.Prefix})
	}
	for _, o := range objects {
		key := aws.ToString(o.Key)
		if decoded, err := url.QueryUnescape(key); err == nil && out.EncodingType == types.EncodingTypeUrl {
			key = decoded
		}
		files = append(files, s.fileOf(key, aws.ToInt64(o.Size), o.ETag, o.LastModified, look))
	}
	return files, next, nil
}

func (s *Bucket) fileOf(key string, size int64, etag *string, modified *time.Time, look int64) remote.File {
	f := remote.File{Name: "/" + key, Size: size, Tag: strings.Trim(aws.ToString(etag), `"`), ModTime: cmp.Or(aws.ToTime(modified), s.started), Look: look}
	f.IsDir = strings.HasSuffix(key, "/")
	switch below, isBelow := strings.CutPrefix(key, s.address.prefix(".")); {
	case key == s.address.Key, isBelow && below == "":
		f.Name = "."
	case below == "./": // it must not pass for the root
		f.Name = below
	case isBelow:
		f.Name = strings.TrimSuffix(below, "/")
	}
	// Only some servers make an ETag from the content, so equal ones prove nothing across keys.
	server := aws.ToString(s.client.api.Options().BaseEndpoint)
	f.Content = diskcache.KeyOf(server, s.address.Bucket, key, size, cmp.Or(f.Tag, f.ModTime.UTC().String()))
	return f
}

// Lookup implements [remote.Lister].
func (s *Bucket) Lookup(ctx context.Context, name string) (remote.File, error) {
	key := s.address.key(name)
	switch {
	case key == "":
		return s.Folder(name), nil
	case name == ".":
		return s.head(ctx)
	}
	// Of all keys with a prefix, the prefix itself comes first.
	found, absent := remote.File{}, fs.ErrNotExist
	for _, prefix := range []string{key, key + "/"} {
		files, _, err := s.list(ctx, &api.ListObjectsV2Input{Prefix: &prefix, MaxKeys: new(int32(1))})
		switch {
		case err != nil:
			return remote.File{}, err
		case len(files) == 0:
			return found, absent
		case files[0].Name == name && !files[0].IsDir && files[0].Size == 0: // it may mark a folder
			found, absent = files[0], nil
		case files[0].Name == name:
			return files[0], nil
		case strings.HasPrefix(files[0].Name, name+"/"):
			return s.Folder(name), nil
		}
	}
	return found, absent
}

// head describes a root that is an object, which needs no right to list the bucket.
func (s *Bucket) head(ctx context.Context) (remote.File, error) {
	out, err := call(ctx, s.client, s.client.api.HeadObject, &api.HeadObjectInput{Bucket: &s.address.Bucket, Key: &s.address.Key})
	if statusOf(err) == http.StatusNotFound {
		return remote.File{}, fs.ErrNotExist
	} else if err != nil {
		return remote.File{}, s.client.explain(err)
	}
	return s.fileOf(s.address.Key, aws.ToInt64(out.ContentLength), out.ETag, out.LastModified, s.looks.Add(1)), nil
}

// Get implements [remote.Provider].
func (s *Bucket) Get(ctx context.Context, file remote.File, span fetch.Span) (io.ReadCloser, error) {
	in := &api.GetObjectInput{Bucket: &s.address.Bucket, Key: new(s.address.key(file.Name)), Range: new(span.Header())}
	out, err := call(ctx, s.client, s.client.api.GetObject, in)
	switch status := statusOf(err); {
	case status == http.StatusNotFound:
		return nil, fetch.Missing(responseOf(err))
	case status == http.StatusRequestedRangeNotSatisfiable:
		return nil, source.ErrStale
	case err != nil:
		return nil, s.client.explain(err)
	}
	resp := awsmiddleware.GetRawResponse(out.ResultMetadata).(*smithyhttp.Response).Response
	if err = span.Check(resp, file.Size); err == nil {
		err = s.checkVersion(ctx, file, out, resp)
	}
	if err != nil {
		_ = out.Body.Close()
		return nil, err
	}
	return out.Body, nil
}

// checkVersion fails unless an answer is of the version that was listed. Not every
// server heeds If-Match, so the answer has to show it.
func (s *Bucket) checkVersion(ctx context.Context, file remote.File, out *api.GetObjectOutput, resp *http.Response) error {
	// The time shows that a file was written again with the same bytes, as the marker
	// of a shard is. Listings and headers round it differently.
	isListed := func(tag string, modified time.Time) bool {
		return (file.Tag == "" || tag == file.Tag) && modified.Sub(file.ModTime) <= time.Second
	}
	tag := strings.Trim(aws.ToString(out.ETag), `"`)
	if isListed(tag, aws.ToTime(out.LastModified)) {
		return nil
	}
	if tag != "" && resp.Request.Response == nil {
		return source.ErrStale
	}
	// A CDN that the server redirects to has its own tags and times. If the server
	// still lists the same version, the answer was of that one.
	now, err := s.Lookup(ctx, file.Name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return errors.New("it was sent, but is no longer listed; if it was removed, open the source again, or run `shardfs refresh` on a mount")
	case err == nil && !isListed(now.Tag, now.ModTime):
		return source.ErrStale
	}
	return err
}
