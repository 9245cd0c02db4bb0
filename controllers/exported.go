package controllers

import (
	"context"
	"crypto/tls"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/credentials"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/preview"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/restore"
)

// NewScheme returns the kinds that the reconcilers use.
func NewScheme() *runtime.Scheme { return inventory.NewScheme() }

// RecordName is the name of the ConfigMap that holds an EtcdadmCluster's identity and endpoints.
func RecordName(etcdClusterName string) string { return inventory.RecordName(etcdClusterName) }

// Proposal is a change that has not been made.
type Proposal preview.Proposal

// Preview returns the View that the reconciler would have after the change, and what that View cannot know.
// It writes nothing, reads no Secret and contacts no host: what those would tell is taken from status.
func Preview(ctx context.Context, c client.Client, proposal Proposal) (view plan.View, caveats []string, err error) {
	return preview.Preview(ctx, c, preview.Proposal(proposal))
}

// ClientTLS returns what it takes to call a cluster's members.
func (r *Reconciler) ClientTLS(ctx context.Context, etcd *etcdv1.EtcdadmCluster) (*tls.Config, error) {
	return credentials.ClientTLS(ctx, r.reader(), etcd)
}

// CheckPreRestore fails for an EtcdSnapshot that a restore has made and no longer waits for.
func (r *Reconciler) CheckPreRestore(ctx context.Context, etcd *etcdv1.EtcdadmCluster, name string) error {
	return restore.CheckPreRestore(ctx, r.APIReader, etcd, name)
}
