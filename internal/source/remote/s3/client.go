package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	api "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	"github.com/aws/smithy-go/middleware"

	"github.com/shardfs/shardfs/internal/source/remote/fetch"
)

// A Client has the user's settings for S3, and serves all versions of one source.
type Client struct {
	api    *api.Client
	fetch  *fetch.Client
	region atomic.Pointer[string] // the bucket's, once the server has named it
	// unsigned is set while the server refuses the user's credentials, and serves
	// the bucket without any.
	unsigned atomic.Bool
}

// NewClient reads the standard variables and files of AWS.
//
// The SDK's last resort is to ask the instance metadata service for the machine's
// credentials. On a cluster that means a long wait, or somebody else's identity. So the
// client is anonymous instead, unless AWS_EC2_METADATA_DISABLED is false.
func NewClient(ctx context.Context, client *fetch.Client) (*Client, error) {
	metadata := imds.ClientDisabled
	if strings.EqualFold(os.Getenv("AWS_EC2_METADATA_DISABLED"), "false") {
		metadata = imds.ClientEnabled
	}
	cfg, err := config.LoadDefaultConfig(ctx,
		config.WithEC2IMDSClientEnableState(metadata),
		config.WithDefaultsMode(aws.DefaultsModeStandard), // "auto" would ask the metadata service too
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(client.Timeout)),
		config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fmt.Errorf("reading the AWS settings: %w", err)
	}
	if metadata == imds.ClientDisabled && (aws.IsCredentialsProvider(cfg.Credentials, (*ec2rolecreds.Provider)(nil)) ||
		aws.IsCredentialsProvider(cfg.Credentials, (*endpointcreds.Provider)(nil))) {
		cfg.Credentials = nil
	}
	if slices.Contains([]string{"1", "ON", "YES", "TRUE"}, strings.ToUpper(os.Getenv("AWS_NO_SIGN_REQUEST"))) {
		cfg.Credentials = nil
	}
	client.UseTLS(cfg.HTTPClient.(*awshttp.BuildableClient).GetTransport().TLSClientConfig) // applies AWS_CA_BUNDLE
	c := &Client{fetch: client}
	c.api = api.NewFromConfig(cfg, func(o *api.Options) {
		o.Region = cmp.Or(o.Region, "us-east-1")
		o.UsePathStyle = o.BaseEndpoint != nil // other servers seldom have a host name for each bucket
		o.HTTPClient, o.Retryer = sender{client}, aws.NopRetryer{}
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired // a range has no checksum
		o.APIOptions = append(o.APIOptions, leaveEncodingUnsigned)
	})
	return c, nil
}

// leaveEncodingUnsigned keeps the SDK from setting Accept-Encoding before it signs.
// Google's front end rewrites that header, which [fetch.Client.Send] sets anyway.
func leaveEncodingUnsigned(stack *middleware.Stack) error {
	_, err := stack.Finalize.Remove("DisableAcceptEncodingGzip")
	return err
}

// A sender is the HTTP client that the SDK uses. It sends through package fetch.
type sender struct{ client *fetch.Client }

// Do sends a request and follows redirects, such as those from the Hub's gateway to its
// CDN, without the credentials. It returns a 301 for [inRegion] to handle, since that
// means the bucket is in another region.
func (s sender) Do(req *http.Request) (*http.Response, error) {
	for range fetch.MaxRedirects {
		resp, err := s.client.Send(req, fetch.Quota{Name: "requests to S3"})
		if err != nil || !fetch.IsRedirect(resp) || resp.StatusCode == http.StatusMovedPermanently {
			return resp, err
		}
		to, err := fetch.Redirect(resp)
		if err != nil {
			return nil, err
		}
		header := http.Header{"User-Agent": req.Header["User-Agent"], "Range": req.Header["Range"]}
		req = (&http.Request{Method: req.Method, URL: to, Header: header, Response: resp}).WithContext(req.Context())
	}
	return nil, fmt.Errorf("%s has redirected more than %d times", req.URL.Host, fetch.MaxRedirects)
}

// A method is one call of the SDK.
type method[In, Out any] func(context.Context, In, ...func(*api.Options)) (Out, error)

// call makes one call of the API. A public bucket refuses keys that it does not know,
// such as those for another service. So a refused call is repeated unsigned if it was
// signed, and the reverse. Whichever works is tried first from then on.
func call[In, Out any](ctx context.Context, c *Client, do method[In, Out], in In) (Out, error) {
	unsigned := c.unsigned.Load()
	out, err := inRegion(ctx, c, do, in, unsigned)
	if !isDenial(err) || c.api.Options().Credentials == nil {
		return out, err
	}
	out, otherErr := inRegion(ctx, c, do, in, !unsigned)
	if otherErr == nil {
		c.unsigned.Store(!unsigned)
	}
	// If both fail, return the error of the signed call. Without a signature even a 404
	// proves nothing, since a server may hide what is private.
	if otherErr == nil || unsigned || fetch.IsExhausted(otherErr) {
		return out, otherErr
	}
	return out, err
}

// isDenial reports whether the server has refused the credentials. That includes 400,
// which is AWS's answer to an expired session token.
func isDenial(err error) bool {
	return slices.Contains([]int{http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden}, statusOf(err))
}

// inRegion makes a call, and makes it again if the bucket is in another region.
func inRegion[In, Out any](ctx context.Context, c *Client, do method[In, Out], in In, unsigned bool) (Out, error) {
	var used string
	adjust := func(o *api.Options) {
		if region := c.region.Load(); region != nil {
			o.Region = *region
		}
		if unsigned {
			o.Credentials = nil
		}
		used = o.Region
	}
	out, err := do(ctx, in, adjust)
	if resp := responseOf(err); resp != nil {
		if region := resp.Header.Get("X-Amz-Bucket-Region"); region != "" && region != used {
			c.region.Store(&region)
			return do(ctx, in, adjust)
		}
	}
	return out, err
}

// responseOf returns the HTTP response behind an error of the SDK, or nil.
func responseOf(err error) *http.Response {
	if failure, ok := errors.AsType[*awshttp.ResponseError](err); ok && failure.HTTPStatusCode() >= http.StatusMultipleChoices {
		return failure.Response.Response
	}
	return nil
}

func statusOf(err error) int {
	if resp := responseOf(err); resp != nil {
		return resp.StatusCode
	}
	return 0
}

// explain says what the user can do about an error of the SDK. It leaves out the
// server's message, which may quote the key. Its error never means absence.
func (c *Client) explain(err error) error {
	resp := responseOf(err)
	if resp == nil {
		return err
	}
	code := ""
	if failure, ok := errors.AsType[smithy.APIError](err); ok {
		code = failure.ErrorCode()
	}
	refusal := fmt.Sprintf("%v (%.40s)", fetch.Refusal(resp), code)
	switch denied := resp.StatusCode == http.StatusForbidden || resp.StatusCode == http.StatusUnauthorized; {
	case code == "NoSuchBucket":
		return fmt.Errorf("%s; check the bucket's name, and AWS_ENDPOINT_URL if it is not at AWS", refusal)
	case denied && c.api.Options().Credentials == nil:
		return fmt.Errorf("%s, and no credentials were found, or AWS_NO_SIGN_REQUEST is set; set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_EC2_METADATA_DISABLED=false for the role of a cloud machine", refusal)
	case denied:
		return fmt.Errorf("%s; the credentials from AWS_ACCESS_KEY_ID or AWS_PROFILE are wrong, have expired, or may not list and read this bucket", refusal)
	}
	return errors.New(refusal)
}
