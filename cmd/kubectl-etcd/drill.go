package main

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/cmd/kubectl-etcd/internal/screen"
)

func drillCommand(m *management) *cobra.Command {
	command := &cobra.Command{
		Use: "drill NAME", Short: "Prove that the newest backup can be restored", Args: arguments(1, 1), ValidArgsFunction: m.firstName(clusterKind),
		Long:    "Restore the newest backup beside the running cluster, start etcd on it in isolation, and compare its hash. No live data is touched.",
		Example: "  kubectl etcd drill prod-etcd",
	}
	p := progressFlags(command)
	command.RunE = m.run(func(ctx context.Context, args []string) error {
		etcd, err := m.cluster(ctx, args[0])
		if err != nil {
			return err
		}
		if etcd.Spec.Backup == nil {
			return fail(exitError, "%s has no backup to try: set spec.backup.storage", etcd.Name)
		}
		if err := m.refusePaused(ctx, etcd); err != nil {
			return err
		}
		request := m.now().Format("20060102-150405-") + strings.ToLower(rand.Text()[:5])
		if err := m.edit(ctx, etcd, func() { metav1.SetMetaDataAnnotation(&etcd.ObjectMeta, etcdv1.DrillAnnotation, request) }); err != nil {
			return err
		}
		p.tell(screen.Plain.Say("Asked for a drill of %s.", etcd.Name))
		var result *etcdv1.DrillResult
		err = p.await(ctx, m, func(ctx context.Context) (bool, error) {
			if etcd, err = m.cluster(ctx, args[0]); err != nil {
				return false, err
			}
			result = p.tellDrill(etcd)
			if result != nil && !result.Passed {
				return false, fail(exitAttention, "%s", result.Message)
			}
			return result != nil, nil
		}, m.named(clusterKind, etcd.Name))
		if err != nil || result == nil {
			return err
		}
		return p.print(result, nil)
	})
	return command
}

// tellDrill returns the result once the last request has one. That may be a later request than this command's.
func (p *progress) tellDrill(etcd *etcdv1.EtcdadmCluster) *etcdv1.DrillResult {
	last := etcd.Status.LastDrill
	if last != nil && last.Request == etcd.Annotations[etcdv1.DrillAnnotation] {
		if last.Passed {
			p.tell(screen.Good.Say("%s", last.Message))
		}
		return last
	}
	if message := conditionOf(etcd, etcdv1.DrillPassedCondition).Message; message != "" && (last == nil || message != last.Message) {
		p.tell(plain(message))
	}
	return nil
}
