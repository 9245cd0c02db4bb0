package action

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// marking is for a step that is one patch of Step.Machine.
func marking(mark func(*inventory.Objects, *clusterv1.Machine, plan.Step)) handler {
	return onObjects(func(e *Executor, ctx context.Context, step plan.Step) error {
		o := e.Objects
		return e.Keyring.EditMachine(ctx, o.Machine(step.Machine), func(m *clusterv1.Machine) {
			takeOver(o, m, step)
			mark(o, m, step)
		})
	})
}

func adopt(o *inventory.Objects, m *clusterv1.Machine, _ plan.Step) {
	// Cluster API makes the Cluster an owner of a Machine without a controller, and would delete it too early.
	m.OwnerReferences = util.EnsureOwnerRef(util.RemoveOwnerRef(m.OwnerReferences, o.ClusterRef()), o.ControllerRef())
	delete(m.Annotations, etcdv1.ReleasedAnnotation)
	protect(m)
}

func takeSpare(_ *inventory.Objects, m *clusterv1.Machine, _ plan.Step) {
	delete(m.Labels, etcdv1.SpareLabel)
	metav1.SetMetaDataAnnotation(&m.ObjectMeta, etcdv1.SpareTakenAtAnnotation, inventory.Timestamp())
}

func forgetMember(o *inventory.Objects, m *clusterv1.Machine, step plan.Step) {
	delete(m.Annotations, etcdv1.MemberIDAnnotation)
	delete(m.Annotations, etcdv1.AddedAtAnnotation)
	delete(m.Labels, etcdv1.EtcdReadyLabel)
	delete(m.Labels, etcdv1.SpareLabel)
	adopt(o, m, step)
}

func hook(_ *inventory.Objects, m *clusterv1.Machine, _ plan.Step) { protect(m) }

func unhook(_ *inventory.Objects, m *clusterv1.Machine, _ plan.Step) {
	delete(m.Annotations, etcdv1.MemberHookAnnotation)
}

func release(o *inventory.Objects, m *clusterv1.Machine, _ plan.Step) {
	disown(o, m)
	metav1.SetMetaDataAnnotation(&m.ObjectMeta, etcdv1.ReleasedAnnotation, inventory.Timestamp())
}

func recordMember(_ *inventory.Objects, m *clusterv1.Machine, step plan.Step) {
	metav1.SetMetaDataAnnotation(&m.ObjectMeta, etcdv1.MemberIDAnnotation, step.Member.String())
	metav1.SetMetaDataAnnotation(&m.ObjectMeta, etcdv1.AddedAtAnnotation, inventory.Timestamp())
}

// labelReady may meet a spare, on which a restore starts the cluster if no other host is left.
func labelReady(_ *inventory.Objects, m *clusterv1.Machine, _ plan.Step) {
	delete(m.Labels, etcdv1.SpareLabel)
	metav1.SetMetaDataLabel(&m.ObjectMeta, etcdv1.EtcdReadyLabel, "true")
}

func disown(o *inventory.Objects, object metav1.Object) {
	ours := func(ref metav1.OwnerReference) bool { return inventory.RefersTo(ref, o.Etcd) }
	object.SetOwnerReferences(slices.DeleteFunc(object.GetOwnerReferences(), ours))
}

// protect keeps Cluster API from destroying the host under its member, and from checking or draining
// a Node that never exists.
func protect(m *clusterv1.Machine) {
	metav1.SetMetaDataAnnotation(&m.ObjectMeta, etcdv1.MemberHookAnnotation, "etcdadm-cluster")
	metav1.SetMetaDataAnnotation(&m.ObjectMeta, clusterv1.MachineSkipRemediationAnnotation, "")
	metav1.SetMetaDataAnnotation(&m.ObjectMeta, clusterv1.ExcludeNodeDrainingAnnotation, "")
	metav1.SetMetaDataAnnotation(&m.ObjectMeta, clusterv1.ExcludeWaitForNodeVolumeDetachAnnotation, "")
}

// takeOver gives a Machine that etcdadm-controller made the annotations of one of ours.
func takeOver(o *inventory.Objects, m *clusterv1.Machine, step plan.Step) {
	if !inventory.TakenOver(m) {
		return
	}
	if address := o.RecordedAddress(m); address != "" {
		metav1.SetMetaDataAnnotation(&m.ObjectMeta, etcdv1.AddressAnnotation, address)
	}
	if inventory.Annotated(m, etcdv1.TakenOverAnnotation) {
		return
	}
	m.Annotations = inventory.Merged(m.Annotations, map[string]string{
		etcdv1.TakenOverAnnotation: "true",
		etcdv1.TemplateAnnotation:  inventory.FormatTemplate(o.Etcd.Spec.InfrastructureTemplate),
		etcdv1.CreatedAtAnnotation: m.CreationTimestamp.UTC().Format(time.RFC3339),
	})
	if step.Revision != "" {
		m.Annotations[etcdv1.RevisionAnnotation] = step.Revision
	}
}
