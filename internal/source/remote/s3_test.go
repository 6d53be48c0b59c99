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

	"github.com/shardfs/shardfs/internal/source"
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
	data := []byte("abc")
	for _, fillers := range []int{0, 1000} { // with more than a page, each folder is listed alone
		content := files{"a/": nil, "b": nil, "b/f": data, "both": data, "both/f": data, "../out": data, "c//f": data, "c/g": data}
		for _, name := range manyNames("a/", fillers) {
			content[name] = nil
		}
		c := connect(t, remotetest.NewS3(t, content), options{})
		for dir, want := range map[string][]string{".": {"%2E%2E%2F!", "a", "b", "both", "both (file)!", "c"}, "c": {"%2F!", "g"}} {
			entries, err := c.root.Join(dir).List()
			var got []string
			for _, e := range entries {
				if e.Err != nil {
					_, err := c.root.Join(dir).Join(e.Name).Join("zarr.json").Stat()
					if !errors.Is(e.Err, source.ErrUnreadable) || !errors.Is(err, source.ErrUnreadable) {
						t.Errorf("%s is listed with %v, and gives %v", e.Name, e.Err, err)
					}
					wantWords(t, e.Err.Error(), c.Path, "rename")
					e.Name += "!"
				}
				got = append(got, e.Name)
			}
			if err != nil || !slices.Equal(got, want) {
				t.Errorf("%s: got %q, %v", dir, got, err)
			}
		}
		c.wantFile(t, "b/f", data)
		c.wantFile(t, "both/f", data)
	}
}

func TestAMarkerAtTheEndOfAPageHidesNoFolder(t *testing.T) {
	content := files{"x": nil, "x/f": []byte("abc")}
	for _, name := range manyNames("a", 999) {
		content[name] = nil
	}
	connect(t, remotetest.NewS3(t, content), options{}).wantFile(t, "x/f", []byte("abc"))
}

func TestAFileThatWasAwayDuringTheListingIsFound(t *testing.T) {
	server := remotetest.NewS3(t, files{"shard/other": nil})
	c := connect(t, server, options{})
	for _, name := range []string{"shard/zarr.json", "shard/array/zarr.json"} {
		if _, err := c.read(name); !errors.Is(err, fs.ErrNotExist) {
			t.Fatalf("got %v", err)
		}
		must(t, server.Write(name, []byte("abc")))
		c.wantFile(t, name, []byte("abc"))
	}
	if entries, err := c.root.Join("shard").List(); err != nil || len(entries) != 3 {
		t.Errorf("got %+v, %v", entries, err)
	}
	server.TakeRequests()
	for _, name := range manyNames("shard/c/", 100) {
		if _, err := c.read(name); !errors.Is(err, fs.ErrNotExist) || len(server.TakeRequests()) > 0 {
			t.Fatalf("an absent chunk gives %v, or takes a request", err)
		}
	}
}

func TestAGatewayMayRedirectReads(t *testing.T) {
	want := noise(3*page, 1)
	server, cdn := remotetest.NewS3(t, files{"f": want}), remotetest.NewWeb(t, files{"f": want})
	server.Env = append(server.Env, "AWS_SESSION_TOKEN=secretSession")
	server.Intercept(onRanges(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(w, r, cdn.URL+"/f?secretSignature", http.StatusFound)
	}))
	connect(t, server, options{}).wantFile(t, "f", want)
	for _, r := range cdn.TakeRequests() {
		wantWords(t, fmt.Sprint(r.Header))
	}

	file := connect(t, server, options{}).open(t, "f")
	must(t, errors.Join(server.Write("f", noise(len(want), 2)), cdn.Write("f", noise(len(want), 2))))
	if _, err := file.ReadAll(1 << 30); !errors.Is(err, source.ErrStale) {
		t.Errorf("a file that has changed gives %v", err)
	}
}

func TestAHeaderThatGoogleRewritesIsNotSigned(t *testing.T) {
	server := remotetest.NewS3(t, files{"f": []byte("abc")})
	connect(t, server, options{url: server.URL + "/f"}).wantFile(t, ".", []byte("abc"))
	for _, r := range server.TakeRequests() {
		if signed := r.Header.Get("Authorization"); !strings.Contains(signed, "SignedHeaders=") || strings.Contains(signed, "accept-encoding") || r.Header.Get("Accept-Encoding") != "identity" {
			t.Errorf("%s has the headers %v", r.URL, r.Header)
		}
	}
}

func TestAPublicBucketNeedsNoKeys(t *testing.T) {
	for variable, wantSigned := range map[string]int{"AWS_NO_SIGN_REQUEST=": 1, "AWS_NO_SIGN_REQUEST=YES": 0} {
		server, signed := remotetest.NewS3(t, files{"f": []byte("abc")}), 0
		server.Env = append(server.Env, variable)
		server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Header.Get("Authorization") != "" {
				http.Error(w, "<Error><Code>InvalidAccessKeyId</Code></Error>", http.StatusForbidden)
				return
			}
			r.Header.Set("Authorization", remotetest.AccessKey)
			next.ServeHTTP(w, r)
		})
		connect(t, server, options{}).wantFile(t, "f", []byte("abc"))
		for _, r := range server.TakeRequests() {
			signed += len(r.Header["Authorization"])
		}
		if signed != wantSigned {
			t.Errorf("%s: %d requests were signed", variable, signed)
		}
	}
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
	connect(t, server, options{}).wantFile(t, "f", []byte("abc"))
	if len(server.TakeRequests()) != 3 {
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
			if len(metadata.TakeRequests()) > 0 || slices.ContainsFunc(server.TakeRequests(), isSigned) {
				t.Error("it was not anonymous")
			}
			t.Setenv("AWS_EC2_METADATA_DISABLED", "false")
			connect(t, server, options{}).wantFile(t, "f", []byte("abc"))
		})
	}
}
