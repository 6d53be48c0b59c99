package remotetest

import (
	"bytes"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
)

// The credentials in the Env of [NewS3].
const (
	AccessKey = "secretKeyID"
	SecretKey = "secretKeyValue"
)

// NewS3 returns an S3 server. The files are below a prefix with special characters, to
// catch wrong percent-decoding. It requires AccessKey, but checks no signature.
func NewS3(t testing.TB, files Files) *Server {
	const bucket, prefix = "bucket", "a b+%41/"
	s, objects := newServer(files), s3mem.New()
	s.onWrite = func(name string, data []byte) (err error) {
		if data == nil {
			_, err = objects.DeleteObject(bucket, prefix+name)
			return err
		}
		headers := map[string]string{"Last-Modified": time.Now().UTC().Format(http.TimeFormat)}
		_, err = objects.PutObject(bucket, prefix+name, headers, bytes.NewReader(data), int64(len(data)), nil)
		return err
	}
	if err := objects.CreateBucket(bucket); err != nil {
		t.Fatal(err)
	}
	for name, data := range files {
		if err := s.onWrite(name, append([]byte{}, data...)); err != nil {
			t.Fatal(err)
		}
	}
	fake := gofakes3.New(objects).Server()
	endpoint := s.listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.Header.Get("Authorization"), AccessKey) {
			// AWS too repeats the key that it was given.
			http.Error(w, "<Error><Code>AccessDenied</Code><Message>"+r.Header.Get("Authorization")+"</Message></Error>", http.StatusForbidden)
			return
		}
		fake.ServeHTTP(w, r)
	}))
	s.URL, s.Env = "s3://"+bucket+"/"+strings.TrimSuffix(prefix, "/"), []string{"AWS_ENDPOINT_URL=" + endpoint, "AWS_ACCESS_KEY_ID=" + AccessKey, "AWS_SECRET_ACCESS_KEY=" + SecretKey}
	return s
}
