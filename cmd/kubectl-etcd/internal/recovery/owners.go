package recovery

import (
	"context"
	"slices"
	"strings"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/capi-etcd/cluster-api-provider-etcd/cmd/kubectl-etcd/internal/objects"
)

// orphanAnnotation is on an object that is back before its owner, so that a later run may still give it that.
const orphanAnnotation = "etcdcluster.cluster.x-k8s.io/awaits-owner"

// setOwners gives the references the UIDs that the owners have now. With any other, the garbage collector would delete
// the object at once. It says which owners will not be back.
func (r *Recovery) setOwners(ctx context.Context, item Item, object *unstructured.Unstructured) (note string, err error) {
	var owners []metav1.OwnerReference
	var gone []string
	unstructured.RemoveNestedField(object.Object, "metadata", "annotations", orphanAnnotation)
	for _, ref := range item.Object.GetOwnerReferences() {
		owner, err := r.findOwner(ctx, item.Key.Namespace, ref)
		toCome, recovered := r.byUID[ref.UID]
		switch missing := apierrors.IsNotFound(err) || meta.IsNoMatchError(err) || err == nil && owner.GetDeletionTimestamp() != nil; {
		case missing && recovered && r.reasonToSkip(toCome) == "":
			if !slices.Contains(r.orphans[ref.UID], item) {
				r.orphans[ref.UID] = append(r.orphans[ref.UID], item)
			}
			_ = unstructured.SetNestedField(object.Object, "", "metadata", "annotations", orphanAnnotation) // Annotations are a map.
		case missing:
			gone = append(gone, ref.Kind+" "+ref.Name)
		case err != nil:
			return "", err
		default:
			ref.UID = owner.GetUID()
			owners = append(owners, ref)
		}
	}
	if object.SetOwnerReferences(owners); len(gone) > 0 {
		note = "it is no longer owned by " + strings.Join(gone, " and ") + ", which is gone"
	}
	return note, nil
}

func (r *Recovery) findOwner(ctx context.Context, namespace string, ref metav1.OwnerReference) (*unstructured.Unstructured, error) {
	if owner, recovered := r.byUID[ref.UID]; recovered {
		return r.get(ctx, owner)
	}
	mapping, err := r.Mapper.RESTMapping(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind())
	if err != nil {
		return nil, err
	}
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		namespace = ""
	}
	return r.Client.Resource(mapping.Resource).Namespace(namespace).Get(ctx, ref.Name, metav1.GetOptions{})
}

// adoptFor gives an owner that is back the objects that have waited for it.
func (r *Recovery) adoptFor(ctx context.Context, owner Item) error {
	for _, item := range r.orphans[owner.Object.GetUID()] {
		live, err := r.get(ctx, item)
		if err == nil {
			err = r.adopt(ctx, item, live)
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return errors.WithMessagef(err, "it is back, but does not own %s yet", item.Key)
		}
	}
	return nil
}

// adopt changes only an object that a recovery has marked as waiting.
func (r *Recovery) adopt(ctx context.Context, item Item, live *unstructured.Unstructured) error {
	if !has(live, "metadata", "annotations", orphanAnnotation) || r.DryRun {
		return nil
	}
	wanted := &unstructured.Unstructured{Object: map[string]any{}}
	if _, err := r.setOwners(ctx, item, wanted); err != nil {
		return err
	}
	return r.update(ctx, item, func(live *unstructured.Unstructured) {
		owners := live.GetOwnerReferences()
		for _, ref := range wanted.GetOwnerReferences() {
			if !slices.ContainsFunc(owners, func(o metav1.OwnerReference) bool { return o.UID == ref.UID }) {
				owners = append(owners, ref)
			}
		}
		if live.SetOwnerReferences(owners); !has(wanted, "metadata", "annotations", orphanAnnotation) {
			unstructured.RemoveNestedField(live.Object, "metadata", "annotations", orphanAnnotation)
		}
	})
}

// bindToClaim gives a PersistentVolume the UID of a claim that is bound to it. Without that, the claim would be Lost for good.
func (r *Recovery) bindToClaim(ctx context.Context, item Item, volume *unstructured.Unstructured) error {
	key := objects.Key{Namespace: text(volume, "spec", "claimRef", "namespace"), Name: text(volume, "spec", "claimRef", "name")}
	if !item.Key.Is("persistentvolumes") || key.Name == "" {
		return nil
	}
	claim, err := r.Client.Resource(corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims")).Namespace(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err), err == nil && text(claim, "spec", "volumeName") != item.Key.Name:
		return nil
	case err != nil:
		return err
	}
	return unstructured.SetNestedField(volume.Object, string(claim.GetUID()), "spec", "claimRef", "uid")
}
