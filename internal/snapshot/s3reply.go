package snapshot

import (
	"context"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/middleware"
)

// maxListingBytes holds a page of 1,000 keys of the greatest length that S3 allows.
const maxListingBytes = 2 << 20

// boundedClient hands the SDK only replies of a bounded size. The SDK would read any other to its end, into memory.
// An object's data is the exception: it is streamed, and bounded by its reader.
type boundedClient struct{ transport http.RoundTripper }

// Do uses the transport directly, so that no redirect is followed.
func (c boundedClient) Do(request *http.Request) (*http.Response, error) {
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	limit := maxReplyBytes
	if response.StatusCode/100 == 2 {
		switch middleware.GetOperationName(request.Context()) {
		case "GetObject":
			return response, nil
		case "ListObjectsV2":
			limit = maxListingBytes
		}
	}
	return bounded(response, limit)
}

// checkReplies refuses what the SDK takes for a success, and the layers above it would trip over.
// Some of those run in goroutines of their own, where a panic ends the process.
func checkReplies(stack *middleware.Stack) error {
	return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("CheckReply",
		func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (out middleware.InitializeOutput, meta middleware.Metadata, err error) {
			defer func() {
				if recover() != nil {
					err = badReply("a reply cannot be decoded")
				}
			}()
			if out, meta, err = next.HandleInitialize(ctx, in); err != nil {
				return out, meta, err
			}
			switch result := out.Result.(type) {
			case *s3.CreateMultipartUploadOutput:
				if aws.ToString(result.UploadId) == "" {
					err = badReply("it gives an upload no ID")
				}
			case *s3.UploadPartOutput:
				// Each is kept until the upload ends.
				if len(aws.ToString(result.ETag)) > 1<<10 {
					err = badReply("the ETag of a part is too long")
				}
			case *s3.ListObjectsV2Output:
				err = checkListing(result)
			case *s3.GetObjectOutput:
				if err = checkRange(in.Parameters.(*s3.GetObjectInput), result); err != nil {
					_ = result.Body.Close()
				}
			}
			return out, meta, err
		}), middleware.Before)
}

func checkListing(page *s3.ListObjectsV2Output) error {
	switch {
	case page.Name == nil && page.IsTruncated == nil && page.KeyCount == nil && len(page.Contents) == 0:
		return badReply("its reply to a listing is empty")
	case aws.ToBool(page.IsTruncated) && aws.ToString(page.NextContinuationToken) == "":
		return badReply("a listing is cut short, and does not say where it goes on")
	}
	for _, object := range page.Contents {
		if object.LastModified == nil {
			return badReply("it lists an object without LastModified")
		}
	}
	return nil
}

func checkRange(asked *s3.GetObjectInput, given *s3.GetObjectOutput) error {
	if asked.Range != nil && !strings.HasPrefix(aws.ToString(given.ContentRange), strings.Replace(*asked.Range, "=", " ", 1)) {
		return badReply("it does not send the range that was asked for")
	}
	return nil
}
