package inventory

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/yaml"
)

func foreign(t *testing.T, fields string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	NewWithT(t).Expect(yaml.Unmarshal([]byte("{apiVersion: example.com/v1, "+fields+"}"), object)).To(Succeed())
	return object
}

// hostless returns a function that tells what is shown of one Machine, after its InfraMachine has got a status.
func hostless(t *testing.T) func(status string) string {
	m := &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Name: "m"}}
	m.Status.Conditions = []metav1.Condition{{Type: clusterv1.MachineInfrastructureReadyCondition, Status: metav1.ConditionFalse, Reason: "Mirrored", Message: "gone"}}
	o := &Objects{Machines: []*clusterv1.Machine{m}}
	var reports ProviderReports
	return func(status string) string {
		if status != "" {
			o.infraMachines = map[string]*unstructured.Unstructured{m.Name: foreign(t, "kind: X, status: "+status)}
		}
		reports = o.ProviderReports(reports)
		return reports[m.Name].describe("X")
	}
}

func TestTheProvidersOwnWords(t *testing.T) {
	const counting = `{type: Ready, status: "False", reason: Failed, message: 0 of 2 completed}`
	for status, want := range map[string]string{
		``:   "The X reports Mirrored: gone",
		`{}`: "",
		`{conditions: [{type: Ready, status: "True"}, {type: Node, status: "False", message: none}]}`:   "",
		`{conditions: [{type: Ready, status: "False", reason: NotReady, message: "* Boot:\nrefused"}]}`: "The X reports NotReady: * Boot: refused",
		`{conditions: [` + counting + `]}`: "The X reports Failed",
		`{conditions: [` + counting + `, {type: A, status: "False", reason: Waiting, message: later},
			{type: InstanceReady, status: "False", reason: Failed, message: no subnet}]}`: "The X reports Failed: no subnet",
		`{conditions: [{type: Paused, status: "False"}, {type: VM, status: "False", message: no image}]}`: "The X reports: no image",
		`{v1beta2: {conditions: [{type: Ready, status: Unknown, reason: Error, message: no quota}]}}`:     "The X reports Error: no quota",
		`{failureReason: CreateError, failureMessage: no such flavor, conditions: [` + counting + `]}`:    "The X reports CreateError: no such flavor",
	} {
		NewWithT(t).Expect(hostless(t)(status)).To(Equal(want), status)
	}
}

func TestTheOutputOfABootCommandIsNotCopied(t *testing.T) {
	shown := hostless(t)(`{conditions: [{type: Ready, status: "False", reason: Failed, message: "ERROR: exit code 1\nSTDOUT: hush\nSTDERR: hush"}]}`)
	NewWithT(t).Expect(shown).To(Equal("The X reports Failed: ERROR: exit code 1 See the X for the output"))
}

func TestAProvidersWordsAreBoundedAndDoNotTick(t *testing.T) {
	g, shown := NewWithT(t), hostless(t)
	first := shown(`{failureMessage: "RequestID: 5f0c-a1, at 10:00:01, no capacity"}`)
	g.Expect(first).To(ContainSubstring("5f0c-a1"))
	g.Expect(shown(`{failureMessage: "RequestID: e77b-9d02, at 10:00:09, no capacity"}`)).To(Equal(first))
	g.Expect(shown(`{failureMessage: "RequestID: e77b-9d02, at 10:00:09, no quota"}`)).To(HaveSuffix("no quota"))
	g.Expect(len(shown(`{failureMessage: ` + strings.Repeat("long ", 5000) + `}`))).To(Equal(1024))
}
