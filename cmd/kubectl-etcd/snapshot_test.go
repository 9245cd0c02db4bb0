package main

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
)

func TestTheLatestIsNeverAPreRestoreDisputedOrDeletedSnapshot(t *testing.T) {
	g, api, noon := NewWithT(t), fake.NewClientBuilder().WithScheme(inventory.NewScheme()), time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)
	for i, status := range []etcdv1.EtcdSnapshotStatus{
		{}, {Purpose: etcdv1.PreRestorePurpose}, {Disputed: true}, {Conditions: []metav1.Condition{{Type: etcdv1.StoredCondition, Status: metav1.ConditionFalse}}},
	} {
		status.Phase, status.TakenAt = etcdv1.CompletedPhase, new(metav1.NewTime(noon.Add(time.Duration(i)*time.Hour)))
		api.WithObjects(&etcdv1.EtcdSnapshot{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: status.TakenAt.Format("at-15")}, Spec: etcdv1.EtcdSnapshotSpec{EtcdClusterName: "prod"}, Status: status,
		})
	}
	api.WithObjects(&etcdv1.EtcdSnapshot{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "to-come"}, Spec: etcdv1.EtcdSnapshotSpec{EtcdClusterName: "prod"},
		Status: etcdv1.EtcdSnapshotStatus{Phase: etcdv1.CompletedPhase, TakenAt: new(metav1.NewTime(time.Now().AddDate(70, 0, 0)))},
	})
	etcd := &etcdv1.EtcdadmCluster{ObjectMeta: metav1.ObjectMeta{Name: "prod"}, Spec: etcdv1.EtcdadmClusterSpec{Backup: &etcdv1.Backup{}}}
	etcd.Status.LastBackupTime = new(metav1.NewTime(noon))
	r := &restoration{management: &management{Client: api.Build(), namespace: "ns"}, latest: true, to: momentFlags(&cobra.Command{}, "to", "")}
	source, _, err := r.chooseSource(t.Context(), etcd)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(source.Name).To(Equal("at-12"))
}
