package readable

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

// Transport is for rest.Config.Wrap. It mends the scheme's kinds in the replies to reads, watches and writes.
func Transport(scheme *runtime.Scheme) func(http.RoundTripper) http.RoundTripper {
	return func(next http.RoundTripper) http.RoundTripper { return transport{next, scheme} }
}

type transport struct {
	next   http.RoundTripper
	scheme *runtime.Scheme
}

// WrappedRoundTripper lets client-go reach the connections.
func (t transport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err != nil || response.StatusCode >= http.StatusMultipleChoices || !strings.HasPrefix(response.Header.Get("Content-Type"), runtime.ContentTypeJSON) {
		return response, err
	}
	body := &mendedBody{Closer: response.Body, source: bufio.NewReader(response.Body), scheme: t.scheme}
	body.watch = request.URL.Query().Get("watch") == "true"
	response.Body, response.ContentLength = body, -1
	response.Header.Del("Content-Length")
	return response, nil
}

// mendedBody passes on the errors of the body beneath it, by which client-go decides on retries.
type mendedBody struct {
	io.Closer
	source *bufio.Reader
	scheme *runtime.Scheme
	watch  bool
	// eventType decodes the events of a watch. It is nil until one has shown their kind.
	eventType reflect.Type

	unread []byte
	err    error
}

func (b *mendedBody) Read(p []byte) (int, error) {
	if len(b.unread) == 0 && b.err == nil {
		b.unread, b.err = b.next()
	}
	if len(b.unread) == 0 {
		return 0, b.err
	}
	n := copy(p, b.unread)
	if b.unread = b.unread[n:]; len(b.unread) == 0 {
		b.unread = nil // a quiet watch does not hold on to its last event
	}
	return n, nil
}

// next returns the whole reply, or the next event of a watch, which has one on each line.
func (b *mendedBody) next() ([]byte, error) {
	if b.watch {
		line, err := b.source.ReadBytes('\n')
		return b.mendEvent(line), err
	}
	document, err := io.ReadAll(b.source)
	if err != nil {
		return nil, err
	}
	if t := typeOf(document, b.scheme); t != nil {
		document = mend(document, t)
	}
	return document, io.EOF
}

func (b *mendedBody) mendEvent(line []byte) []byte {
	if b.eventType != nil && !bytes.Contains(line, []byte(faultAnnotation)) && surelyDecodes(line, b.eventType) {
		return line
	}
	var event map[string]json.RawMessage
	if kjson.Unmarshal(line, &event) != nil {
		return line
	}
	t := typeOf(event["object"], b.scheme)
	if t == nil {
		return line
	}
	b.eventType = reflect.StructOf([]reflect.StructField{{Name: "Object", Type: t, Tag: `json:"object"`}})
	event["object"] = mend(event["object"], t)
	return append(encode(event), '\n')
}
