package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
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

	"github.com/shardfs/shardfs/internal/source/remote/fetch"
)

// A Client has the user's settings for S3, and serves all versions of one source.
type Client struct {
	api    *api.Client
	fetch  *fetch.Client
	region atomic.Pointer[string] // the bucket's, once the server has named it
}

// NewClient reads the standard variables and files of AWS.
//
// The SDK's last resort is to ask a link-local address for the credentials of
// the machine. On a cluster that is a long wait, or somebody else's identity.
// So the client is anonymous instead, unless AWS_EC2_METADATA_DISABLED is false.
func NewClient(ctx context.Context, client *fetch.Client) (*Client, error) {
	metadata := imds.ClientDisabled
	if strings.EqualFold(os.Getenv("AWS_EC2_METADATA_DISABLED"), "false") {
		metadata = imds.ClientEnabled
	}
	cfg, err := config.LoadDefaultConfig(ctx,
		config.WithEC2IMDSClientEnableState(metadata),
		config.WithDefaultsMode(aws.DefaultsModeStandard), // "auto" would ask that address too
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(client.Timeout)),
		config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fmt.Errorf("reading the AWS settings: %w", err)
	}
	if metadata == imds.ClientDisabled && (aws.IsCredentialsProvider(cfg.Credentials, (*ec2rolecreds.Provider)(nil)) ||
		aws.IsCredentialsProvider(cfg.Credentials, (*endpointcreds.Provider)(nil))) {
		cfg.Credentials = nil
	}
	client.UseTLS(cfg.HTTPClient.(*awshttp.BuildableClient).GetTransport().TLSClientConfig) // it has AWS_CA_BUNDLE
	c := &Client{fetch: client}
	c.api = api.NewFromConfig(cfg, func(o *api.Options) {
		o.Region = cmp.Or(o.Region, "us-east-1")
		o.UsePathStyle = o.BaseEndpoint != nil // other servers seldom have a host name for each bucket
		o.HTTPClient, o.Retryer = sender{client}, aws.NopRetryer{}
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired // a range has no checksum
	})
	return c, nil
}

// A sender is the SDK's way to the network. It follows no redirect.
type sender struct{ client *fetch.Client }

func (s sender) Do(req *http.Request) (*http.Response, error) {
	return s.client.Send(req, fetch.Quota{Name: "requests to S3"})
}

// call makes one call of the API, and again if the bucket is in another region.
func call[In, Out any](ctx context.Context, c *Client, method func(context.Context, In, ...func(*api.Options)) (Out, error), in In) (Out, error) {
	var used string
	inRegion := func(o *api.Options) {
		if region := c.region.Load(); region != nil {
			o.Region = *region
		}
		used = o.Region
	}
	out, err := method(ctx, in, inRegion)
	if resp := responseOf(err); resp != nil {
		if region := resp.Header.Get("X-Amz-Bucket-Region"); region != "" && region != used {
			c.region.Store(&region)
			return method(ctx, in, inRegion)
		}
	}
	return out, err
}

// responseOf returns the answer that an error of the SDK stands for, or nil.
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
		return fmt.Errorf("%s, and no credentials were found; set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_EC2_METADATA_DISABLED=false for the role of a cloud machine", refusal)
	case denied:
		return fmt.Errorf("%s; the credentials from AWS_ACCESS_KEY_ID or AWS_PROFILE are wrong, have expired, or may not list and read this bucket", refusal)
	}
	return errors.New(refusal)
}
