package controllers

import (
	"context"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

func TestAPanicFailsOnlyItsTransfer(t *testing.T) {
	var running transfer
	running.begin(t.Context(), func(context.Context) error { panic("a reply was not expected") })
	NewWithT(t).Eventually(running.pending, "1m").Should(Receive(MatchError(ContainSubstring("a fault in the manager"))))
}

func TestOnlyItsOwnRequestRelaxesARestore(t *testing.T) {
	g, request := NewWithT(t), &etcdv1.EtcdRestore{ObjectMeta: metav1.ObjectMeta{Name: "undo"}}
	lax := &etcdv1.EtcdRestore{ObjectMeta: metav1.ObjectMeta{Name: "other"}, Spec: etcdv1.EtcdRestoreSpec{Source: etcdv1.RestoreSource{AllowUnauthenticated: true}}}
	p := &pass{objects: &objects{etcd: &etcdv1.EtcdadmCluster{}, restores: []*etcdv1.EtcdRestore{lax, request}}}
	g.Expect(p.caution()).To(Equal(snapshot.AuthenticOrOlder))
	p.etcd.Spec.InitialSnapshot = &etcdv1.InitialSnapshot{AllowUnauthenticated: true}
	g.Expect(p.caution()).To(Equal(snapshot.AllowUnauthenticated))
	p.record.Restore.Name = request.Name
	g.Expect(p.caution()).To(Equal(snapshot.AuthenticOrOlder))
	request.Spec.Source.AllowUnauthenticated = true
	g.Expect(p.caution()).To(Equal(snapshot.AllowUnauthenticated))

	p.record.Restore.Source.ID = "found"
	setCondition(request, etcdv1.AuthenticatedCondition, metav1.ConditionTrue, notice(reasonAuthenticated, ""))
	g.Expect(p.caution()).To(Equal(snapshot.OnlyAuthentic))
}
