package readable

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
)

type server struct{ reply io.Reader }

func (s server) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(s.reply)}, nil
}

func through(t testing.TB, target string, reply io.Reader) ([]byte, error) {
	scheme := runtime.NewScheme()
	NewWithT(t).Expect(etcdv1.AddToScheme(scheme)).To(Succeed())
	response, err := Transport(scheme)(server{reply}).RoundTrip(httptest.NewRequest(http.MethodGet, target, nil))
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	defer func() { _ = response.Body.Close() }()
	return io.ReadAll(response.Body)
}

func manifest(kind, fields string) string {
	return fmt.Sprintf(`{"apiVersion":%q,"kind":%q,%s}`, etcdv1.GroupVersion, kind, fields)
}

var (
	sound   = manifest("EtcdadmCluster", `"metadata":{"name":"sound"},"spec":{"replicas":3}`)
	badSpec = manifest("EtcdadmCluster", `"metadata":{"name":"bad","annotations":{"a":"b"}},"spec":{"replicas":3,"rollout":{"after":"2026-12-27t10:00:00z","maxSurge":1}}`)
	forged  = manifest("EtcdadmCluster", `"metadata":{"name":"forged","annotations":{"`+faultAnnotation+`":"text"}}`)
	badTime = manifest("EtcdadmCluster", `"metadata":{"name":"status"},"status":{"conditions":[{"type":"A","lastTransitionTime":[]},{"type":"B"}],"ready":true}`)
)

func TestOnlyWhatCannotBeReadIsTakenOutOfAList(t *testing.T) {
	g := NewWithT(t)
	reply, err := through(t, "/", strings.NewReader(manifest("EtcdadmClusterList",
		`"items":[`+strings.Join([]string{sound, badSpec, forged, badTime}, ",")+`],"metadata":{"resourceVersion":"7"}`)))
	g.Expect(err).NotTo(HaveOccurred())
	var list etcdv1.EtcdadmClusterList
	g.Expect(kjson.Unmarshal(reply, &list)).To(Succeed())
	g.Expect(list.ResourceVersion).To(Equal("7"))
	g.Expect(string(reply)).To(ContainSubstring(sound))

	bad := &list.Items[1]
	g.Expect(Fault(bad)).To(HavePrefix("spec.rollout.after cannot be read: use a time"))
	g.Expect(bad.Annotations).To(HaveKeyWithValue("a", "b"))
	g.Expect(bad.Spec.Rollout).To(Equal(etcdv1.Rollout{MaxSurge: new(int32(1))}))
	g.Expect(Fault(&list.Items[2])).To(BeEmpty())
	g.Expect(Fault(&list.Items[3])).To(BeEmpty())
	g.Expect(list.Items[3].Status).To(And(HaveField("Ready", true), HaveField("Conditions", ConsistOf(HaveField("Type", "B")))))
}

func events(objects ...string) string {
	return `{"type":"MODIFIED","object":` + strings.Join(objects, "}\n"+`{"type":"MODIFIED","object":`) + "}\n"
}

func TestAWatchKeepsItsEventsAndItsErrors(t *testing.T) {
	g := NewWithT(t)
	const expired = `{"apiVersion":"v1","kind":"Status","status":"Failure","code":410}`
	cutOff := io.MultiReader(strings.NewReader(events(sound, badSpec, sound, expired)+`{"type":`), iotest.ErrReader(io.ErrUnexpectedEOF))
	reply, err := through(t, "/?watch=true", iotest.OneByteReader(cutOff))
	g.Expect(err).To(MatchError(io.ErrUnexpectedEOF))
	g.Expect(strings.Split(string(reply), "\n")).To(HaveExactElements(
		ContainSubstring(sound), And(ContainSubstring(`"MODIFIED"`), ContainSubstring("spec.rollout.after cannot")),
		ContainSubstring(sound), ContainSubstring(expired), `{"type":`))
}

// FuzzMend wants any spec and status to decode once mended, and the mark to be set exactly if the spec did not.
func FuzzMend(f *testing.F) {
	f.Add(`{"replicas":3e9,"network":{"addressCIDRs":["a",1]}}`, `{"conditions":[{"lastTransitionTime":"t"}]}`)
	f.Add(`{"suspend":true,"machineTemplate":{"metadata":{"labels":{"a":[]}}}}`, `{"databaseSize":"1e-999999999","databaseQuota":"8Gi"}`)
	f.Fuzz(func(t *testing.T, spec, status string) {
		// An API server sends no key twice, and no white space.
		var fields map[string]any
		if !json.Valid([]byte(spec)) || !json.Valid([]byte(status)) || kjson.Unmarshal([]byte(`{"metadata":{},"spec":`+spec+`,"status":`+status+`}`), &fields) != nil {
			t.Skip()
		}
		document, _ := json.Marshal(fields)
		specAlone, _ := json.Marshal(map[string]any{"spec": fields["spec"]})
		for _, kind := range []reflect.Type{reflect.TypeFor[etcdv1.EtcdadmCluster](), reflect.TypeFor[etcdv1.EtcdMember]()} {
			mended := mend(document, kind)
			if !decodes(mended, kind) || bytes.Contains(mended, []byte(`"annotations":{"`+faultAnnotation)) == decodes(specAlone, kind) {
				t.Errorf("%s: %s became %s", kind, document, mended)
			}
		}
	})
}

func BenchmarkWatch(b *testing.B) {
	condition := `{"type":"Available","status":"True","reason":"Available","message":"etcd has quorum.","observedGeneration":1,"lastTransitionTime":"2026-12-27T10:00:00Z"}`
	event := events(manifest("EtcdadmCluster", `"metadata":{"name":"a"},"status":{"conditions":[`+strings.Repeat(condition+",", 23)+condition+`]}`))
	b.SetBytes(int64(len(event)))
	if _, err := through(b, "/?watch=true", strings.NewReader(strings.Repeat(event, b.N))); err != nil {
		b.Fatal(err)
	}
}
