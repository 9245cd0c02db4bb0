package e2e

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/release"
)

func TestBadInputIsExplainedAndHarmsNothing(t *testing.T) {
	t.Parallel()
	c := draft(t, sharedManager, lab.ClusterOptions{})
	c.step("a missing Cluster", func(c cluster) {
		c.create(c.manifest.LabCluster, c.manifest.Template, c.manifest.Etcd)
		c.await(etcdv1.SpecValidCondition, isFalse("spec.clusterName", "no Cluster "+c.Name, "Create it"))
		c.create(c.manifest.Cluster)
	})
	names := c.awaitWhole()
	expectNoWriteLost, machines := c.startLoad(), c.watchMachines()
	good, endpoints := c.etcd().Spec, c.status().Endpoints
	// Each try starts from the good spec, so one that fails spoils no other.
	try := func(m mistake, kind string, verdict OmegaMatcher) {
		t.Run(m.name, func(t *testing.T) {
			c := c.in(t)
			c.editSpec(func(spec *etcdv1.EtcdadmClusterSpec) { *spec = *good.DeepCopy(); m.edit(spec) })
			c.Expect(c.await(kind, And(verdict, HaveField("Message", saying(m.fault)))).Message).To(saying(m.advice...))
			c.await(clusterv1.AvailableCondition, isTrue())
			c.Expect(c.status()).To(And(HaveField("Ready", false), HaveField("Endpoints", endpoints)))
			c.Eventually(c.memberNames).Should(Equal(names))
		})
	}

	for _, m := range append(mistakesForTheController(), c.mistakeOfNodeReuse()) {
		try(m, etcdv1.SpecValidCondition, isFalse())
	}
	c.Expect(machines().Made).To(BeZero())
	for _, m := range c.mistakesForTheAgent() {
		try(m, etcdv1.ProgressingCondition, hasReason(plan.ReasonInstallFailed))
	}
	c.editSpec(func(spec *etcdv1.EtcdadmClusterSpec) { *spec = good })
	c.Expect(c.awaitWhole()).To(Equal(names))

	c.step("a broken CA", func(c cluster) {
		key := read[corev1.Secret](c, c.caName()).Data[corev1.TLSPrivateKeyKey]
		update(c, c.caName(), func(s *corev1.Secret) { s.Data[corev1.TLSPrivateKeyKey] = []byte("junk") })
		c.await(etcdv1.SpecValidCondition, isFalse(c.caName(), "tls.key is not PEM", "supply"))
		update(c, c.caName(), func(s *corev1.Secret) { s.Data[corev1.TLSPrivateKeyKey] = key })
		c.Expect(c.awaitWhole()).To(Equal(names))
	})
	expectNoWriteLost()
}

// A mistake passes admission. Its message must hold the fault, and the advice: the field and the remedy.
type mistake struct {
	name   string
	edit   func(*etcdv1.EtcdadmClusterSpec)
	fault  string
	advice []string
}

func askForVersion(version string) func(*etcdv1.EtcdadmClusterSpec) {
	return func(spec *etcdv1.EtcdadmClusterSpec) { spec.EtcdadmConfigSpec.CloudInitConfig.Version = version }
}

// mistakeOfNodeReuse installs as much of Metal3 as it takes to store a template.
func (c cluster) mistakeOfNodeReuse() mistake {
	kind := schema.GroupVersionKind{Group: "infrastructure.cluster.x-k8s.io", Version: "v1beta1", Kind: "Metal3MachineTemplate"}
	crd := &apiextensionsv1.CustomResourceDefinition{Spec: apiextensionsv1.CustomResourceDefinitionSpec{
		Group: kind.Group, Scope: apiextensionsv1.NamespaceScoped,
		Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind.Kind, Plural: "metal3machinetemplates"},
		Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
			Name: kind.Version, Served: true, Storage: true,
			Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}},
		}},
	}}
	crd.Name = crd.Spec.Names.Plural + "." + kind.Group
	c.Expect(client.IgnoreAlreadyExists(shared.Client.Create(c.ctx, crd))).To(Succeed())

	template := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"nodeReuse": true}}}
	template.SetGroupVersionKind(kind)
	template.SetNamespace(c.Namespace)
	template.SetName("reusing")
	c.Eventually(func() error { return shared.Client.Create(c.ctx, template) }).Should(Succeed())
	return mistake{
		"a Metal3 template with nodeReuse",
		func(spec *etcdv1.EtcdadmClusterSpec) {
			spec.InfrastructureTemplate = corev1.ObjectReference{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Name: template.GetName()}
		},
		"reusing has spec.nodeReuse", []string{"spec.infrastructureTemplate", "Set it to false"},
	}
}

func mistakesForTheController() []mistake {
	return []mistake{{
		"a missing template",
		func(spec *etcdv1.EtcdadmClusterSpec) { spec.InfrastructureTemplate.Name = "absent" },
		"absent does not exist", []string{"spec.infrastructureTemplate", "Create it"},
	}, {
		"a template in another namespace",
		func(spec *etcdv1.EtcdadmClusterSpec) { spec.InfrastructureTemplate.Namespace = "elsewhere" },
		"elsewhere", []string{"spec.infrastructureTemplate", "Copy it"},
	}, {
		"a template of an unknown kind",
		func(spec *etcdv1.EtcdadmClusterSpec) { spec.InfrastructureTemplate.Kind = "AbsentMachineTemplate" },
		"AbsentMachineTemplate", []string{"spec.infrastructureTemplate", "Install its provider"},
	}, {
		"a version that is too old", askForVersion("3.4.14"),
		"3.4.14 is not supported", []string{versionField, "Use a release from 3.5 to 3.7"},
	}, {
		"a version that is too new", askForVersion("4.0.0"),
		"4.0.0 is not supported", []string{versionField, "Use a release from 3.5 to 3.7"},
	}}
}

func (c cluster) mistakesForTheAgent() []mistake {
	download := func(url string) func(*etcdv1.EtcdadmClusterSpec) {
		return func(spec *etcdv1.EtcdadmClusterSpec) {
			config := &spec.EtcdadmConfigSpec.CloudInitConfig
			config.EtcdReleaseURL, config.EtcdReleaseSHA256 = url, ""
		}
	}
	const correctURL = "Correct cloudInitConfig.etcdReleaseURL"
	return []mistake{{
		"a version that was never released", askForVersion("3.6.999"),
		"v3.6.999", []string{"404", "Correct", "cloudInitConfig.version"},
	}, {
		"a flag that etcd does not know",
		func(spec *etcdv1.EtcdadmClusterSpec) {
			spec.EtcdadmConfigSpec.ExtraArgs = map[string]string{"no-such-flag": "1"}
		},
		"no-such-flag", []string{"Correct extraArgs"},
	}, {
		"a URL that gives 404", download(shared.ReleaseURL("") + "/absent.tar.gz"),
		"/absent.tar.gz: 404", []string{correctURL},
	}, {
		"a wrong checksum",
		func(spec *etcdv1.EtcdadmClusterSpec) {
			spec.EtcdadmConfigSpec.CloudInitConfig.EtcdReleaseSHA256 = strings.Repeat("0", 64)
		},
		c.release(release.V36).SHA256, []string{"Correct cloudInitConfig.etcdReleaseSHA256"},
	}, {
		"an archive with a path outside its folder", download(c.serve("outside.tar.gz", c.archive("../etcd", 1, []byte("x")))),
		`"../etcd" points outside`, []string{correctURL},
	}, {
		"an archive of absurd size", download(c.serve("huge.tar.gz", c.archive("etcd/etcd", 1<<40, nil))),
		"unpacks to more than", []string{correctURL},
	}}
}
