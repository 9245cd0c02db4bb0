package lab

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	labv1 "github.com/capi-etcd/cluster-api-provider-etcd/test/lab/api"
)

// Dump describes the cluster for a person who must explain a failure, and keeps the lab's logs. It has a deadline of
// its own, because the caller's has usually passed.
func (c *Cluster) Dump() string {
	c.Lab.Keep()
	ctx, cancel := context.WithTimeout(context.Background(), 4*requestTimeout)
	defer cancel()
	out := &strings.Builder{}
	for _, part := range []func(context.Context, *strings.Builder) error{
		c.dumpStatus, c.dumpMachines, c.dumpEtcdMembers, c.dumpMembers, c.dumpEvents,
	} {
		if err := part(ctx, out); err != nil {
			fmt.Fprintln(out, "Unknown:", err)
		}
	}
	fmt.Fprintln(out, "Host logs:", filepath.Join(c.Lab.Dir, "hosts", c.Namespace))
	return out.String()
}

func dumpConditions(out *strings.Builder, conditions []metav1.Condition) {
	for _, c := range conditions {
		fmt.Fprintf(out, "  %s=%s %s %s\n", c.Type, c.Status, c.Reason, c.Message)
	}
}

func (c *Cluster) dumpStatus(ctx context.Context, out *strings.Builder) error {
	etcd, err := c.Get(ctx)
	if err != nil {
		return err
	}
	s := etcd.Status
	fmt.Fprintf(out, "EtcdadmCluster %s: generation %d, observed %d, ready %t, version %q, %d replicas, %d ready, %d up to date\n",
		c.Key(c.EtcdName), etcd.Generation, s.ObservedGeneration, s.Ready, s.Version, s.Replicas, s.ReadyReplicas, s.UpToDateReplicas)
	fmt.Fprintf(out, "  endpoints %q, annotations %v\n", s.Endpoints, etcd.Annotations)
	dumpConditions(out, s.Conditions)
	return nil
}

func (c *Cluster) dumpMachines(ctx context.Context, out *strings.Builder) error {
	machines, err := c.Machines(ctx)
	for _, m := range machines {
		fmt.Fprintf(out, "Machine %s: %s, addresses %v, annotations %v\n", m.Name, m.Status.Phase, m.Status.Addresses, m.Annotations)
		infra := &labv1.LabMachine{}
		if c.Lab.Client.Get(ctx, c.Key(m.Spec.InfrastructureRef.Name), infra) == nil {
			dumpConditions(out, infra.Status.Conditions)
		}
	}
	return err
}

func (c *Cluster) dumpEtcdMembers(ctx context.Context, out *strings.Builder) error {
	members, err := c.EtcdMembers(ctx)
	for _, m := range members {
		fmt.Fprintf(out, "EtcdMember %s: ID %q, role %q, leader %t, version %q\n", m.Name, m.Status.MemberID, m.Status.Role, m.Status.Leader, m.Status.Version)
		dumpConditions(out, m.Status.Conditions)
	}
	return err
}

func (c *Cluster) dumpMembers(ctx context.Context, out *strings.Builder) error {
	members, err := c.Members(ctx)
	for _, m := range members {
		fmt.Fprintf(out, "etcd lists %x: name %q, learner %t, peer %v\n", m.ID, m.Name, m.IsLearner, m.PeerURLs)
	}
	return err
}

func (c *Cluster) dumpEvents(ctx context.Context, out *strings.Builder) error {
	events, err := c.Events(ctx)
	for _, e := range events {
		fmt.Fprintf(out, "%s %s %s %s: %s\n", eventTime(e).Format("15:04:05.000"), e.Type, e.InvolvedObject.Name, e.Reason, e.Message)
	}
	return err
}

// Events lists the events in the cluster's namespace, oldest first.
func (c *Cluster) Events(ctx context.Context) ([]corev1.Event, error) {
	list := &corev1.EventList{}
	err := c.Lab.Client.List(ctx, list, client.InNamespace(c.Namespace))
	slices.SortStableFunc(list.Items, func(a, b corev1.Event) int { return eventTime(a).Compare(eventTime(b)) })
	return list.Items, errors.WithStack(err)
}

// eventTime covers both of Kubernetes' event APIs, which fill different fields.
func eventTime(e corev1.Event) time.Time { return cmp.Or(e.EventTime.Time, e.FirstTimestamp.Time) }
