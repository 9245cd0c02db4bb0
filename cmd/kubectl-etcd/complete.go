package main

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
)

var (
	clusterKind  = etcdv1.GroupVersion.WithKind("EtcdadmCluster")
	memberKind   = etcdv1.GroupVersion.WithKind("EtcdMember")
	snapshotKind = etcdv1.GroupVersion.WithKind("EtcdSnapshot")
	restoreKind  = etcdv1.GroupVersion.WithKind("EtcdRestore")
)

func metadataList(kind schema.GroupVersionKind) *metav1.PartialObjectMetadataList {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	return list
}

// names completes the names of one kind. It offers none if the API does not answer soon.
func (m *management) names(kind schema.GroupVersionKind) cobra.CompletionFunc {
	return func(command *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
		const patience = 5 * time.Second
		ctx, cancel := context.WithTimeout(command.Context(), patience)
		defer cancel()
		*m.flags.Timeout = patience.String()
		var names []string
		if list := metadataList(kind); m.connect() == nil && m.List(ctx, list, client.InNamespace(m.namespace)) == nil {
			for _, item := range list.Items {
				names = append(names, item.Name)
			}
		}
		return startingWith(prefix, names)
	}
}

// firstName is names for a command that takes one argument.
func (m *management) firstName(kind schema.GroupVersionKind) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return m.names(kind)(command, args, prefix)
	}
}

func (m *management) completeFlags(root *cobra.Command) {
	utilruntime.Must(root.RegisterFlagCompletionFunc("namespace", m.names(corev1.SchemeGroupVersion.WithKind("Namespace"))))
	utilruntime.Must(root.RegisterFlagCompletionFunc("context", func(_ *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
		config, _ := m.flags.ToRawKubeConfigLoader().RawConfig()
		return startingWith(prefix, slices.Sorted(maps.Keys(config.Contexts)))
	}))
}

func startingWith(prefix string, names []string) ([]string, cobra.ShellCompDirective) {
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) }), cobra.ShellCompDirectiveNoFileComp
}
