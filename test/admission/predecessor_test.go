package admission_test

import (
	"testing"
	"time"

	"github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// storeUnchecked writes a status that our schema refuses, by lifting the schema for that moment.
// Its caller must not run in parallel with other tests.
func storeUnchecked(t *testing.T, config client.Object, status string) {
	crd := &apiextensionsv1.CustomResourceDefinition{}
	key := client.ObjectKey{Name: "etcdadmconfigs.bootstrap.cluster.x-k8s.io"}
	setSchema := func(schema apiextensionsv1.JSONSchemaProps) (before apiextensionsv1.JSONSchemaProps) {
		must(t, api.Get(t.Context(), key, crd))
		fields := crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties
		before, fields["status"] = fields["status"], schema
		must(t, api.Update(t.Context(), crd))
		return before
	}
	eventually := func(patch string, options ...client.SubResourcePatchOption) gomega.AsyncAssertion {
		return gomega.NewWithT(t).Eventually(func() error {
			return api.Status().Patch(t.Context(), config, mergePatch(patch), options...)
		}, 20*time.Second, 20*time.Millisecond)
	}

	ours := setSchema(apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)})
	eventually(`{"status":` + status + `}`).Should(gomega.Succeed())
	setSchema(ours)
	eventually(`{"status":{"observedGeneration":"text"}}`, client.DryRunAll).Should(gomega.MatchError(gomega.ContainSubstring("must be of type integer")))
}

func TestConditionsOfTheOlderKind(t *testing.T) {
	s := newSerialSite(t)
	config := s.newConfig()
	s.create(config)
	storeUnchecked(t, config, `{"ready":true,"dataSecretName":"earlier","conditions":[
		{"type":"Ready","status":"True","lastTransitionTime":"2024-01-01T00:00:00Z"},
		{"type":"DataSecretAvailable","status":"False","severity":"Info","lastTransitionTime":"2024-01-01T00:00:00Z"}]}`)

	s.expectPass(config, writeStatus)
	s.await(config, "Ready", ready)
	s.await(config, "DataSecretAvailable", "absent")
	if config.Status.DataSecretName != "earlier" || config.Status.Initialization.DataSecretCreated == nil {
		t.Errorf("got %+v", config.Status)
	}
	s.expectPass(config)
}
