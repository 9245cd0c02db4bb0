package controllers

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
)

func TestAPatchOfACachedObjectLeavesWhatWasShrunk(t *testing.T) {
	etcd := &etcdv1.EtcdadmCluster{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{corev1.LastAppliedConfigAnnotation: "{}", "other": ""}}}
	shrink(etcd)
	patch := client.MergeFrom(etcd.DeepCopy())
	delete(etcd.Annotations, "other")
	NewWithT(t).Expect(patch.Data(etcd)).To(MatchJSON(`{"metadata": {"annotations": {"other": null}}}`))
}
