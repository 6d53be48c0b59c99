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

// key returns the object key of a name below a. Keys are not paths, so it cleans nothing.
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

// A Bucket provides the objects at an address, each in the version that was first listed.
type Bucket struct {
	*remote.Index
	client       *Client
	address      Address
	observations atomic.Int64
	started      time.Time // the time of a file for which the server reports none
}

// New returns the provider for an address, and sends no request yet.
func New(client *Client, address Address) *Bucket {
	b := &Bucket{client: client, address: address, started: time.Now()}
	b.Index = remote.NewIndex(client.fetch, b)
	return b
}

// WithSuffix implements [remote.Provider].
func (b *Bucket) WithSuffix(suffix string) remote.Provider {
	return New(b.client, Address{b.address.Bucket, b.address.Key + suffix})
}

// Locate implements [remote.Provider].
func (b *Bucket) Locate(name string) string {
	return Address{b.address.Bucket, b.address.key(name)}.String()
}

// Observations implements [remote.Provider].
func (b *Bucket) Observations() int64 { return b.observations.Load() }

// Folder implements [remote.Lister]. S3 has no folders, and so no times for them.
func (b *Bucket) Folder(name string) remote.File {
	return remote.File{Name: name, IsDir: true, ModTime: time.Unix(0, 0)}
}

// Page implements [remote.Lister].
func (b *Bucket) Page(ctx context.Context, dir string, deep bool, cursor string) ([]remote.File, string, error) {
	in := &api.ListObjectsV2Input{Prefix: new(b.address.prefix(dir))}
	if !deep {
		in.Delimiter = new("/")
	}
	if cursor != "" {
		in.ContinuationToken = &cursor
	}
	return b.list(ctx, in)
}

func (b *Bucket) list(ctx context.Context, in *api.ListObjectsV2Input) (files []remote.File, next string, err error) {
	in.Bucket, in.EncodingType = &b.address.Bucket, types.EncodingTypeUrl // XML cannot hold every key
	observation := b.observations.Load() + 1
	out, err := call(ctx, b.client, b.client.api.ListObjectsV2, in)
	if statusOf(err) == http.StatusForbidden {
		return nil, "", fmt.Errorf("%w: %w", remote.ErrCannotList, b.client.explain(err))
	} else if err != nil {
		return nil, "", b.client.explain(err)
	}
	b.observations.Add(1)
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
		files = append(files, b.fileOf(key, aws.ToInt64(o.Size), o.ETag, o.LastModified, observation))
	}
	return files, next, nil
}

func (b *Bucket) fileOf(key string, size int64, etag *string, modified *time.Time, observation int64) remote.File {
	f := remote.File{Name: "/" + key, Size: size, Tag: strings.Trim(aws.ToString(etag), `"`), ModTime: cmp.Or(aws.ToTime(modified), b.started), Observation: observation}
	f.IsDir = strings.HasSuffix(key, "/")
	switch below, isBelow := strings.CutPrefix(key, b.address.prefix(".")); {
	case key == b.address.Key, isBelow && below == "":
		f.Name = "."
	case below == "./": // keep the slash, since "." would mean the root
		f.Name = below
	case isBelow:
		f.Name = strings.TrimSuffix(below, "/")
	}
	// Only some servers make an ETag from the content, so equal ones prove nothing across keys.
	server := aws.ToString(b.client.api.Options().BaseEndpoint)
	f.Content = diskcache.KeyOf(server, b.address.Bucket, key, size, cmp.Or(f.Tag, f.ModTime.UTC().String()))
	return f
}

// Lookup implements [remote.Lister].
func (b *Bucket) Lookup(ctx context.Context, name string) (remote.File, error) {
	key := b.address.key(name)
	switch {
	case key == "":
		return b.Folder(name), nil
	case name == ".":
		return b.head(ctx)
	}
	// A listing is sorted, so a key comes first among those that it is a prefix of. Look
	// for a file first, and then for a folder.
	found, absent := remote.File{}, fs.ErrNotExist
	for _, prefix := range []string{key, key + "/"} {
		files, _, err := b.list(ctx, &api.ListObjectsV2Input{Prefix: &prefix, MaxKeys: new(int32(1))})
		switch {
		case err != nil:
			return remote.File{}, err
		case len(files) == 0:
			return found, absent
		case files[0].Name == name && !files[0].IsDir && files[0].Size == 0: // an empty object may only mark a folder
			found, absent = files[0], nil
		case files[0].Name == name:
			return files[0], nil
		case strings.HasPrefix(files[0].Name, name+"/"):
			return b.Folder(name), nil
		}
	}
	return found, absent
}

// head describes a root that is an object, which needs no right to list the bucket.
func (b *Bucket) head(ctx context.Context) (remote.File, error) {
	out, err := call(ctx, b.client, b.client.api.HeadObject, &api.HeadObjectInput{Bucket: &b.address.Bucket, Key: &b.address.Key})
	if statusOf(err) == http.StatusNotFound {
		return remote.File{}, fs.ErrNotExist
	} else if err != nil {
		return remote.File{}, b.client.explain(err)
	}
	return b.fileOf(b.address.Key, aws.ToInt64(out.ContentLength), out.ETag, out.LastModified, b.observations.Add(1)), nil
}

// Get implements [remote.Provider].
func (b *Bucket) Get(ctx context.Context, file remote.File, span fetch.Span) (io.ReadCloser, error) {
	in := &api.GetObjectInput{Bucket: &b.address.Bucket, Key: new(b.address.key(file.Name)), Range: new(span.Header())}
	out, err := call(ctx, b.client, b.client.api.GetObject, in)
	switch status := statusOf(err); {
	case status == http.StatusNotFound:
		return nil, fetch.Missing(responseOf(err))
	case status == http.StatusRequestedRangeNotSatisfiable:
		return nil, source.ErrStale
	case err != nil:
		return nil, b.client.explain(err)
	}
	resp := awsmiddleware.GetRawResponse(out.ResultMetadata).(*smithyhttp.Response).Response
	err = span.Check(resp, file.Size)
	if err == nil {
		err = b.checkVersion(ctx, file, out, resp)
	}
	if err != nil {
		_ = out.Body.Close()
		return nil, err
	}
	return out.Body, nil
}

// checkVersion fails unless a response is of the version that was listed. It checks the
// response, because not every server honours If-Match.
func (b *Bucket) checkVersion(ctx context.Context, file remote.File, out *api.GetObjectOutput, resp *http.Response) error {
	// Compare times too, to notice a file that was rewritten with the same bytes, as a
	// shard's marker is. Allow a second, since listings and headers round differently.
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
	now, err := b.Lookup(ctx, file.Name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return errors.New("it was sent, but is no longer listed; if it was removed, open the source again, or run `shardfs refresh` on a mount")
	case err == nil && !isListed(now.Tag, now.ModTime):
		return source.ErrStale
	}
	return err
}
