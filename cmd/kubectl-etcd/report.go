package main

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/pkg/errors"
	"github.com/spf13/cobra"
	"golang.org/x/term"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	bootstrapv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/cmd/kubectl-etcd/internal/redact"
	"github.com/capi-etcd/cluster-api-provider-etcd/cmd/kubectl-etcd/internal/screen"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
)

func reportCommand(m *management) *cobra.Command {
	command := &cobra.Command{
		Use: "report NAME", Short: "Write a support bundle that holds no secret", Args: arguments(1, 1), ValidArgsFunction: m.firstName(clusterKind),
		Long: "Write a .tar.gz with a cluster's status, its objects, its events and the last log lines of failing members.\n" +
			"No Secret is read. Files' content, commands, passwords, credentials in URLs and other tools' annotations are left out.",
	}
	path := command.Flags().String("file", "", "The file to write, which must not exist, or - for standard output; by default NAME-report-TIME.tar.gz")
	command.RunE = m.run(func(ctx context.Context, args []string) error {
		if *path == "-" && term.IsTerminal(int(os.Stdout.Fd())) {
			return fail(exitUsage, "the bundle is not text: redirect standard output, or name a file")
		}
		objects, err := m.gather(ctx, args[0])
		if err != nil {
			return err
		}
		redact.Objects(objects...)
		folder := args[0] + m.now().Format("-report-20060102-150405")
		files, err := bundleFiles(objects, m.now())
		if err != nil {
			return err
		}
		if *path == "-" {
			return writeArchive(os.Stdout, folder, files, m.now())
		}
		file, err := os.OpenFile(cmp.Or(*path, folder+".tar.gz"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return errors.WithMessage(err, "--file")
		}
		if err := cmp.Or(writeArchive(file, folder, files, m.now()), file.Close()); err != nil {
			_ = os.Remove(file.Name())
			return err
		}
		screen.On(os.Stdout).Line(screen.Plain.Say("Wrote %s.", file.Name()))
		return nil
	})
	return command
}

// gather reads the objects as the API server has them, with the fields that this release does not know.
func (m *management) gather(ctx context.Context, name string) ([]*unstructured.Unstructured, error) {
	etcd, err := m.cluster(ctx, name)
	if err != nil {
		return nil, err
	}
	all := []client.ListOption{client.InNamespace(m.namespace)}
	var objects []*unstructured.Unstructured
	for _, s := range []source{
		m.named(clusterKind, name), {memberKind, partsOf(etcd)}, {snapshotKind, all}, {restoreKind, all},
		m.named(clusterv1.GroupVersion.WithKind(clusterv1.ClusterKind), etcd.ClusterName()),
		{clusterv1.GroupVersion.WithKind("Machine"), partsOf(etcd)}, {bootstrapv1.GroupVersion.WithKind("EtcdadmConfig"), partsOf(etcd)},
		m.named(corev1.SchemeGroupVersion.WithKind("ConfigMap"), inventory.RecordName(name)),
	} {
		found, err := m.listAny(ctx, s.kind, s.options...)
		if err != nil {
			return nil, err
		}
		objects = append(objects, slices.DeleteFunc(found, func(o *unstructured.Unstructured) bool {
			of, set, _ := unstructured.NestedString(o.Object, "spec", "etcdClusterName")
			return set && of != name
		})...)
	}
	for _, o := range slices.Clone(objects) {
		if o.GetKind() != clusterKind.Kind && o.GetKind() != "Machine" {
			continue
		}
		events, err := m.listAny(ctx, corev1.SchemeGroupVersion.WithKind("Event"), client.InNamespace(m.namespace), client.MatchingFields{"involvedObject.uid": string(o.GetUID())})
		if err != nil {
			return nil, err
		}
		objects = append(objects, events...)
	}
	return objects, nil
}

func (m *management) listAny(ctx context.Context, kind schema.GroupVersionKind, options ...client.ListOption) ([]*unstructured.Unstructured, error) {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(kind)
	err := m.List(ctx, list, options...)
	objects := make([]*unstructured.Unstructured, len(list.Items))
	for i := range list.Items {
		objects[i] = &list.Items[i]
	}
	return objects, err
}

// bundleFiles makes every file from the redacted objects alone.
func bundleFiles(objects []*unstructured.Unstructured, now time.Time) (map[string][]byte, error) {
	files := map[string][]byte{}
	var etcd etcdv1.EtcdadmCluster
	var members []etcdv1.EtcdMember
	for _, object := range objects {
		text, err := yaml.Marshal(object.Object)
		name := strings.ToLower(object.GetKind()) + "s.yaml"
		files[name] = slices.Concat(files[name], []byte("---\n"), text)
		switch object.GroupVersionKind() {
		case clusterKind:
			err = cmp.Or(err, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &etcd))
		case memberKind:
			members = append(members, etcdv1.EtcdMember{})
			err = cmp.Or(err, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &members[len(members)-1]))
		}
		if err != nil {
			return nil, err
		}
	}
	for _, member := range members {
		if len(member.Status.Log) > 0 {
			files["logs/"+member.Name+".log"] = []byte(strings.Join(member.Status.Log, "\n") + "\n")
		}
	}
	var status bytes.Buffer
	fmt.Fprintf(&status, "Written at %s by kubectl-etcd %s.\n\n", now.Format(time.RFC3339), version)
	drawCluster(screen.Screen{Writer: &status}, summarize(&etcd, members), now)
	files["status.txt"] = status.Bytes()
	return files, nil
}

func writeArchive(to io.Writer, folder string, files map[string][]byte, now time.Time) error {
	packed := gzip.NewWriter(to)
	archive := tar.NewWriter(packed)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := archive.WriteHeader(&tar.Header{Name: folder + "/" + name, Mode: 0o644, Size: int64(len(files[name])), ModTime: now}); err != nil {
			return err
		}
		if _, err := archive.Write(files[name]); err != nil {
			return err
		}
	}
	return cmp.Or(archive.Close(), packed.Close())
}
