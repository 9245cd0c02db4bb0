package controlplane

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admission/v1"
	appsv1 "k8s.io/api/apps/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/cluster-api/util/certs"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/proc"
)

var predecessorCRDs = []string{"etcdadmclusters.etcdcluster.cluster.x-k8s.io", "etcdadmconfigs.bootstrap.cluster.x-k8s.io"}

// shell runs a script as an administrator of the management cluster does, at the top of the checkout.
func (c cluster) shell(script string) {
	c.t.Helper()
	cmd := exec.CommandContext(c.bounded(), "bash", "-euo", "pipefail", "-c", script)
	cmd.Dir = c.Lab.Checkout
	cmd.Env = []string{
		"PATH=" + c.Lab.Tools() + ":" + os.Getenv("PATH"), "KUBECONFIG=" + c.Lab.Admin.Kubeconfig, "HOME=" + c.t.TempDir(),
		"NAMESPACE=" + c.Namespace, "NAME=" + c.EtcdName,
	}
	_, err := proc.Output(cmd)
	c.must(err)
}

// installPredecessor puts the stand-in in the place of our CRDs. It returns all that there is of its managers: their
// webhook server.
func (c cluster) installPredecessor() *httptest.Server {
	c.t.Helper()
	mux := http.NewServeMux()
	mux.HandleFunc("/admit", admit)
	mux.HandleFunc("/convert", convert)
	server := httptest.NewTLSServer(mux)
	c.t.Cleanup(server.Close)

	manifest, err := os.ReadFile(filepath.Join("testdata", "predecessor.yaml"))
	c.must(err)
	filled := strings.NewReplacer("${URL}", server.URL, "${CA}", base64.StdEncoding.EncodeToString(certs.EncodeCertPEM(server.Certificate())))
	path := filepath.Join(c.t.TempDir(), "predecessor.yaml")
	c.must(os.WriteFile(path, []byte(filled.Replace(string(manifest))), 0o600))
	c.shell("kubectl delete --ignore-not-found -k config/crd; kubectl create -f " + path +
		"; kubectl wait crd --for=condition=Established --timeout=5m " + strings.Join(predecessorCRDs, " "))
	return server
}

// upgradePredecessor makes v1beta1 the stored version, which leaves the existing objects as v1alpha3.
func (c cluster) upgradePredecessor() {
	c.t.Helper()
	const patch = `[{"op":"replace","path":"/spec/versions/0/storage","value":false},{"op":"replace","path":"/spec/versions/1/storage","value":true}]`
	for _, name := range predecessorCRDs {
		crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: name}}
		c.must(c.Lab.Client.Patch(c.ctx, crd, client.RawPatch(types.JSONPatchType, []byte(patch))))
		c.Expect(crd.Status.StoredVersions).To(ConsistOf("v1alpha3", "v1beta1"))
	}
}

func (c cluster) predecessorRuns() bool {
	c.t.Helper()
	list := &appsv1.DeploymentList{}
	c.must(c.Lab.Client.List(c.ctx, list))
	return slices.ContainsFunc(list.Items, func(d appsv1.Deployment) bool { return *d.Spec.Replicas > 0 })
}

func admit(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	_ = json.NewEncoder(w).Encode(review) // The API server reports a broken reply.
}

func convert(w http.ResponseWriter, r *http.Request) {
	var review apiextensionsv1.ConversionReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	response := &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
	for _, raw := range review.Request.Objects {
		object := &unstructured.Unstructured{}
		if err := object.UnmarshalJSON(raw.Raw); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		object.SetAPIVersion(review.Request.DesiredAPIVersion)
		response.ConvertedObjects = append(response.ConvertedObjects, runtime.RawExtension{Object: object})
	}
	review.Request, review.Response = nil, response
	_ = json.NewEncoder(w).Encode(review) // The API server reports a broken reply.
}
