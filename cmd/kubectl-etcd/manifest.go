package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"os"
	"strings"

	"github.com/pkg/errors"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/cli-runtime/pkg/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/preview"
)

const maxManifestBytes = 16 << 20

// manifest is a file, and how kubectl apply would be told to apply it.
type manifest struct {
	path           string
	serverSide     bool
	forceConflicts bool
	fieldManager   string
}

func (f manifest) read() ([]byte, error) {
	from := os.Stdin
	if f.path != "-" {
		file, err := os.Open(f.path)
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
		from = file
	}
	text, err := io.ReadAll(io.LimitReader(from, maxManifestBytes+1))
	if len(text) > maxManifestBytes {
		return nil, errors.Errorf("it has more than %d MiB: give only this cluster's objects", maxManifestBytes>>20)
	}
	return text, err
}

// objects reads the file with kubectl's own reader, which has no limit of size, and so gets it from memory.
func (f manifest) objects() ([]*unstructured.Unstructured, error) {
	text, err := f.read()
	if err != nil {
		return nil, err
	}
	var seen documents
	decoded := transform.NewReader(bytes.NewReader(text), unicode.BOMOverride(unicode.UTF8.NewDecoder()))
	infos, err := resource.NewLocalBuilder().Unstructured().Schema(&seen).Stream(decoded, "it").Flatten().Do().Infos()
	if err != nil {
		return nil, seen.explain(err)
	}
	var objects []*unstructured.Unstructured
	for _, info := range infos {
		objects = append(objects, info.Object.(*unstructured.Unstructured))
	}
	return objects, nil
}

// documents follows the reader, whose errors do not say where it was. Empty documents do not count.
type documents struct {
	count   int
	refusal error
}

// ValidateBytes refuses a document before the reader does, whose error would quote all of it. It may be a Secret.
func (d *documents) ValidateBytes(document []byte) error {
	d.count++
	if _, _, err := unstructured.UnstructuredJSONScheme.Decode(document, nil, nil); err != nil {
		d.refusal = errors.Errorf("document %d is not a Kubernetes object: give it apiVersion and kind", d.count)
	}
	return d.refusal
}

func (d *documents) explain(err error) error {
	switch syntax, unparsed := strings.CutPrefix(err.Error(), "error parsing it: "); {
	case unparsed && strings.HasPrefix(syntax, "invalid Yaml document separator"):
		// That goes on with the rest of the line, which in a file with only carriage returns is all of it.
		return errors.Errorf("document %d: text follows a ---: give that a line of its own, and end lines with LF or CRLF", d.count+1)
	case unparsed:
		return errors.Errorf("document %d: %s", d.count+1, syntax)
	case strings.Contains(syntax, "Unstructured is not a list"):
		return errors.Errorf("document %d has a List in a List: move its items to the outer one", d.count)
	}
	return cmp.Or(d.refusal, errors.WithMessagef(err, "document %d", d.count))
}

// propose has the API server default and validate the named EtcdadmCluster of a manifest, in a dry run.
func (m *management) propose(ctx context.Context, f manifest, name string) (preview.Proposal, error) {
	proposal := preview.Proposal{Current: &etcdv1.EtcdadmCluster{}, Next: &etcdv1.EtcdadmCluster{}}
	objects, err := f.objects()
	if err != nil {
		return proposal, fail(exitError, "%s: %v", f.path, err)
	}
	var found []*unstructured.Unstructured
	for _, object := range objects {
		object.SetNamespace(cmp.Or(object.GetNamespace(), m.namespace))
		if object.GroupVersionKind().GroupKind() != clusterKind.GroupKind() || object.GetName() != name {
			proposal.Others = append(proposal.Others, object)
		} else if !m.namespaceGiven || object.GetNamespace() == m.namespace {
			found = append(found, object)
		}
	}
	switch {
	case len(found) == 0 && m.namespaceGiven:
		return proposal, fail(exitError, "%s has no EtcdadmCluster %q for the namespace %s", f.path, name, m.namespace)
	case len(found) == 0:
		return proposal, fail(exitError, "%s has no EtcdadmCluster %q", f.path, name)
	case len(found) > 1:
		return proposal, fail(exitError, "%s has the EtcdadmCluster %q %d times: keep one, or name the namespace with -n", f.path, name, len(found))
	}
	wanted := found[0]
	if err := m.Get(ctx, client.ObjectKeyFromObject(wanted), proposal.Current); client.IgnoreNotFound(err) != nil {
		return proposal, err
	}
	if err := m.dryApply(ctx, f, proposal.Current, wanted); err != nil {
		return proposal, err
	}
	return proposal, runtime.DefaultUnstructuredConverter.FromUnstructured(wanted.Object, proposal.Next)
}

// dryApply does what kubectl apply --dry-run=server does, and leaves the result in wanted.
func (m *management) dryApply(ctx context.Context, f manifest, current *etcdv1.EtcdadmCluster, wanted *unstructured.Unstructured) error {
	strictly := client.FieldValidation(metav1.FieldValidationStrict)
	if !f.serverSide && current.UID == "" {
		return m.Create(ctx, wanted, client.DryRunAll, strictly)
	}
	text, err := wanted.MarshalJSON()
	if err != nil {
		return err
	}
	if f.serverSide {
		return m.Patch(ctx, wanted, client.RawPatch(types.ApplyPatchType, text), client.DryRunAll, strictly,
			&client.PatchOptions{FieldManager: f.fieldManager, Force: &f.forceConflicts})
	}
	// A field that the manifest lacks is removed only if the last one that was applied had it.
	live, err := json.Marshal(current)
	if err != nil {
		return err
	}
	patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch([]byte(current.Annotations[corev1.LastAppliedConfigAnnotation]), text, live)
	if err != nil {
		return errors.WithMessagef(err, "merging with the annotation %s", corev1.LastAppliedConfigAnnotation)
	}
	return m.Patch(ctx, wanted, client.RawPatch(types.MergePatchType, patch), client.DryRunAll, strictly)
}
