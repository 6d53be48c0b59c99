package remote_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shardfs/shardfs/internal/source/remote/remotetest"
)

func TestS3Conforms(t *testing.T) {
	conformance(t, func(t *testing.T, content files) *remotetest.Server { return remotetest.NewS3(t, content) })
}

func TestAHugeFolderIsNotListedForOneName(t *testing.T) {
	content := files{"zarr.json": []byte("abc"), "z/f": nil, "z.1": nil}
	for _, name := range manyNames("0.", 6000) {
		content[name] = nil
	}
	server := remotetest.NewS3(t, content)
	c := connect(t, server, options{})
	c.wantFile(t, "zarr.json", []byte("abc"))
	_, absent := c.root.Join("zarr").Stat()
	if info, err := c.root.Join("z").Stat(); err != nil || !info.IsDir || !errors.Is(absent, fs.ErrNotExist) || len(server.TakeRequests()) > 8 {
		t.Errorf("got %+v, %v and %v, or too many requests", info, err, absent)
	}
	if entries, err := c.root.List(); err != nil || len(entries) != len(content) {
		t.Errorf("got %d entries, and %v", len(entries), err)
	}
}

func TestKeysThatAreNoPaths(t *testing.T) {
	c := connect(t, remotetest.NewS3(t, files{"a/": nil, "b": nil, "b/f": nil, "../out": nil, "c//f": nil, "d/../../out": nil}), options{})
	entries, err := c.root.List()
	if err != nil || len(entries) != 2 || entries[0].Name != "a" || entries[1].Name != "b" || !entries[0].IsDir || !entries[1].IsDir {
		t.Errorf("got %+v, %v", entries, err)
	}
	wantWords(t, c.log.String(), "entry=../out", "c//f", "d/../../out")
}

func TestAnObjectNeedsNoRightToList(t *testing.T) {
	server := remotetest.NewS3(t, files{"dir/f": []byte("abc")})
	connect(t, server, options{url: server.URL + "/dir/f"}).wantFile(t, ".", []byte("abc"))
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Query().Has("list-type") {
			r.Header.Del("Authorization")
		}
		next.ServeHTTP(w, r)
	})
	connect(t, server, options{url: server.URL + "/dir/f"}).wantFile(t, ".", []byte("abc"))
	_, err := connect(t, server, options{url: server.URL + "/dir"}).root.Stat()
	wantUnavailable(t, err, "may not be listed")
}

func TestARefusalOfS3SaysWhatToDo(t *testing.T) {
	server := remotetest.NewS3(t, nil)
	_, err := connect(t, server, options{url: "s3://other"}).root.Stat()
	wantUnavailable(t, err, "NoSuchBucket", "check the bucket's name")
	server.Env = append(server.Env, "AWS_ACCESS_KEY_ID=secretButWrong")
	_, err = connect(t, server, options{}).root.Stat()
	wantUnavailable(t, err, "AccessDenied", "AWS_PROFILE are wrong")
}

func TestTheBucketsRegionIsFound(t *testing.T) {
	server := remotetest.NewS3(t, files{"f": []byte("abc")})
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.Contains(r.Header.Get("Authorization"), "/eu-north-1/") {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("X-Amz-Bucket-Region", "eu-north-1")
		w.WriteHeader(http.StatusMovedPermanently)
	})
	if connect(t, server, options{}).wantFile(t, "f", []byte("abc")); len(server.TakeRequests()) != 3 {
		t.Error("the region was not remembered")
	}
}

func TestAProfileHasTheCredentialsAndTheServer(t *testing.T) {
	server, config := remotetest.NewS3(t, files{"f": []byte("abc")}), filepath.Join(t.TempDir(), "config")
	must(t, os.WriteFile(config, fmt.Appendf(nil, "[profile lab]\nendpoint_url = %s\naws_access_key_id = %s\naws_secret_access_key = %s\n",
		strings.TrimPrefix(server.Env[0], "AWS_ENDPOINT_URL="), remotetest.AccessKey, remotetest.SecretKey), 0o600))
	server.Env = []string{"AWS_ENDPOINT_URL=", "AWS_CONFIG_FILE=" + config, "AWS_PROFILE=lab"}
	connect(t, server, options{}).wantFile(t, "f", []byte("abc"))
}

func TestAMetadataAddressIsAskedOnlyOnRequest(t *testing.T) {
	for _, variable := range []string{"AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_CONTAINER_CREDENTIALS_FULL_URI"} {
		t.Run(variable, func(t *testing.T) {
			server, metadata := remotetest.NewS3(t, files{"f": []byte("abc")}), remotetest.NewWeb(t, nil)
			metadata.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
				w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "60")
				if r.Method == http.MethodPut || strings.HasSuffix(r.URL.Path, "security-credentials/") {
					_, _ = w.Write([]byte("role"))
					return
				}
				_, _ = w.Write(jsonOf(t, map[string]any{"Code": "Success", "AccessKeyId": remotetest.AccessKey, "SecretAccessKey": remotetest.SecretKey, "Expiration": time.Now().Add(time.Hour)}))
			})
			mock := strings.TrimSuffix(metadata.URL, "/data")
			server.Env = []string{server.Env[0], "AWS_EC2_METADATA_SERVICE_ENDPOINT=" + mock, variable + "=" + mock, "AWS_DEFAULTS_MODE=auto"}
			_, err := connect(t, server, options{}).root.Stat()
			wantUnavailable(t, err, "no credentials were found")
			isSigned := func(r *http.Request) bool { return r.Header.Get("Authorization") != "" }
			if len(metadata.TakeRequests()) > 0 || slices.ContainsFunc(server.TakeRequests(), isSigned) {
				t.Error("it was not anonymous")
			}
			t.Setenv("AWS_EC2_METADATA_DISABLED", "false")
			connect(t, server, options{}).wantFile(t, "f", []byte("abc"))
		})
	}
}
