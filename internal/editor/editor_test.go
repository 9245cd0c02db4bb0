package editor

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
)

func editorOf(objects ...client.Object) Editor {
	api := fake.NewClientBuilder().WithScheme(inventory.NewScheme()).WithObjects(objects...).Build()
	return Editor{Client: api, Reader: inventory.Reader{Cache: api, Live: api}, Freshness: &inventory.Freshness{}}
}

func TestAnEditWritesOnlyAChangeToWhatWasRead(t *testing.T) {
	for name, test := range map[string]struct {
		value     string
		overtaken bool
		want      string
		conflict  bool
	}{
		"no change":                 {value: "read", want: "read"},
		"a change":                  {value: "ours", want: "ours"},
		"a change after another's":  {value: "ours", overtaken: true, want: "theirs", conflict: true},
		"no change after another's": {value: "read", overtaken: true, want: "theirs"},
	} {
		read := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Data: map[string]string{"key": "read"}}
		g, e, stored := NewWithT(t), editorOf(read), read.DeepCopy()
		if test.overtaken {
			g.Expect(e.Edit(t.Context(), stored, func() { stored.Data["key"] = "theirs" })).To(Succeed())
		}
		err := e.Edit(t.Context(), read, func() { read.Data["key"] = test.value })
		g.Expect(apierrors.IsConflict(err)).To(Equal(test.conflict), name)
		g.Expect(e.Client.Get(t.Context(), client.ObjectKeyFromObject(read), stored)).To(Succeed())
		g.Expect(stored.Data).To(HaveKeyWithValue("key", test.want), name)
	}
}

func TestAnObjectThatHasChangedIsNotDiscardedAsUnchanged(t *testing.T) {
	read := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
	g, e, stored := NewWithT(t), editorOf(read), read.DeepCopy()
	g.Expect(e.Edit(t.Context(), stored, func() { stored.Data = map[string]string{"key": "theirs"} })).To(Succeed())
	g.Expect(e.DiscardUnchanged(t.Context(), read)).To(MatchError(apierrors.IsConflict, "a conflict"))
	g.Expect(e.DiscardUnchanged(t.Context(), stored)).To(Succeed())
	g.Expect(e.Client.Get(t.Context(), client.ObjectKeyFromObject(read), stored)).To(MatchError(apierrors.IsNotFound, "not found"))
}

func TestOwningLeavesAnotherControllerInPlace(t *testing.T) {
	o := &inventory.Objects{Etcd: &etcdv1.EtcdadmCluster{ObjectMeta: metav1.ObjectMeta{Name: "prod", UID: "now"}}}
	restored := o.ControllerRef()
	restored.UID = "before"
	for want, owners := range map[types.UID][][]metav1.OwnerReference{
		"now":   {nil, {restored}},
		"other": {{{APIVersion: "v1", Kind: "Pod", Name: "prod", UID: "other", Controller: new(true)}}},
	} {
		for _, owners := range owners {
			g, secret := NewWithT(t), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "a", OwnerReferences: owners}}
			g.Expect(editorOf(secret).Own(t.Context(), o, secret)).To(Succeed())
			g.Expect(secret.OwnerReferences).To(ConsistOf(HaveField("UID", want)))
			g.Expect(secret.Labels).To(HaveKeyWithValue(etcdv1.EtcdClusterLabel, "prod"))
		}
	}
}
