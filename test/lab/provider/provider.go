// Package provider is the lab's infrastructure provider. It runs inside the lab's process.
package provider

import (
	"context"
	"io"

	"github.com/pkg/errors"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2/textlogger"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	labv1 "github.com/capi-etcd/cluster-api-provider-etcd/test/lab/api"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/host"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/release"
)

// Provider reconciles the LabClusters and LabMachines of one management plane.
type Provider struct {
	Config   *rest.Config
	Scheme   *runtime.Scheme
	Hosts    *host.Fleet
	Releases *release.Server
	Log      io.Writer
}

// Run returns when ctx ends. The hosts go on running.
func (p Provider) Run(ctx context.Context) error {
	manager, err := ctrl.NewManager(p.Config, ctrl.Options{
		Scheme:     p.Scheme,
		Logger:     textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(p.Log))),
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true), MaxConcurrentReconciles: 16},
	})
	if err != nil {
		return errors.WithStack(err)
	}
	c := manager.GetClient()
	if err := ctrl.NewControllerManagedBy(manager).For(&labv1.LabCluster{}).Complete(reconcile.AsReconciler(c, clusters{c})); err != nil {
		return errors.WithStack(err)
	}
	ofCluster, err := util.ClusterToTypedObjectsMapper(c, &labv1.LabMachineList{}, p.Scheme)
	if err != nil {
		return errors.WithStack(err)
	}
	err = ctrl.NewControllerManagedBy(manager).For(&labv1.LabMachine{}).
		Watches(&clusterv1.Machine{}, handler.EnqueueRequestsFromMapFunc(util.MachineToInfrastructureMapFunc(labv1.GroupVersion.WithKind("LabMachine")))).
		Watches(&clusterv1.Cluster{}, handler.EnqueueRequestsFromMapFunc(ofCluster)).
		WatchesRawSource(source.Func(p.watchAddresses)).
		Complete(reconcile.AsReconciler(c, machines{client: c, secrets: manager.GetAPIReader(), hosts: p.Hosts, releases: p.Releases}))
	if err != nil {
		return errors.WithStack(err)
	}
	return errors.WithStack(manager.Start(ctx))
}

func (p Provider) watchAddresses(ctx context.Context, queue workqueue.TypedRateLimitingInterface[ctrl.Request]) error {
	p.Hosts.WatchAddresses(ctx, func(namespace, name string) {
		queue.Add(ctrl.Request{NamespacedName: client.ObjectKey{Namespace: namespace, Name: name}})
	})
	return nil
}

type clusters struct{ client client.Client }

// Reconcile only derives status from spec, which is harmless during a pause.
func (r clusters) Reconcile(ctx context.Context, cluster *labv1.LabCluster) (ctrl.Result, error) {
	before := cluster.DeepCopy()
	cluster.Status = labv1.LabClusterStatus{Initialization: labv1.Initialization{Provisioned: true}}
	for _, name := range cluster.Spec.FailureDomains {
		cluster.Status.FailureDomains = append(cluster.Status.FailureDomains, clusterv1.FailureDomain{Name: name, ControlPlane: new(true)})
	}
	if equality.Semantic.DeepEqual(before.Status, cluster.Status) {
		return ctrl.Result{}, nil
	}
	return ctrl.Result{}, client.IgnoreNotFound(r.client.Status().Patch(ctx, cluster, client.MergeFrom(before)))
}
