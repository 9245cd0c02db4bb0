package recovery

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/pkg/errors"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"

	"github.com/capi-etcd/cluster-api-provider-etcd/cmd/kubectl-etcd/internal/objects"
)

const (
	fieldManager = "kubectl-etcd"
	// definitionTimeout is how long a new CustomResourceDefinition may take to be served.
	definitionTimeout = 30 * time.Second
)

// Action is what became of an object.
type Action string

// The actions.
const (
	Created  Action = "Created"
	Replaced Action = "Replaced"
	// Kept is for one that exists, and was left as it is.
	Kept    Action = "Kept"
	Skipped Action = "Skipped"
	Failed  Action = "Failed"
)

// Result is for one object. In a dry run it is what would happen.
type Result struct {
	objects.Key
	Action  Action `json:"action"`
	Message string `json:"message,omitempty"`
}

// Recovery is one run.
type Recovery struct {
	Client dynamic.Interface
	// Mapper finds the owners that are not recovered themselves.
	Mapper            meta.RESTMapper
	DryRun, Overwrite bool

	items   map[objects.Key]Item
	byUID   map[types.UID]Item
	made    map[objects.Key]bool
	orphans map[types.UID][]Item
}

// Run goes on after an object that is refused. It stops, with the results so far, if the API server does not answer.
func (r *Recovery) Run(ctx context.Context, items []Item) (results []Result, err error) {
	r.items, r.byUID, r.made, r.orphans = map[objects.Key]Item{}, map[types.UID]Item{}, map[objects.Key]bool{}, map[types.UID][]Item{}
	for _, item := range items {
		r.items[item.Key], r.byUID[item.Object.GetUID()] = item, item
	}
	r.order(items)
	for _, item := range items {
		result := Result{Key: item.Key, Action: Skipped, Message: r.reasonToSkip(item)}
		if result.Message == "" {
			result.Action, result.Message, err = r.put(ctx, item)
			if err == nil && result.Action != Failed {
				err = r.adoptFor(ctx, item)
			}
		}
		switch {
		case errors.As(err, new(*apierrors.StatusError)) && !apierrors.IsUnauthorized(err):
			result.Action, result.Message, err = Failed, err.Error(), nil
		case err != nil:
			return results, err
		}
		if item.Role != Needed || result.Action != Kept {
			results = append(results, result)
		}
	}
	return results, nil
}

func (r *Recovery) resource(item Item) dynamic.ResourceInterface {
	return r.Client.Resource(item.Object.GroupVersionKind().GroupVersion().WithResource(item.Key.Resource)).Namespace(item.Key.Namespace)
}

func (r *Recovery) get(ctx context.Context, item Item) (*unstructured.Unstructured, error) {
	return r.resource(item).Get(ctx, item.Key.Name, metav1.GetOptions{})
}

func (r *Recovery) dryRun() []string {
	if r.DryRun {
		return []string{metav1.DryRunAll}
	}
	return nil
}

// put also returns what a person should know.
func (r *Recovery) put(ctx context.Context, item Item) (Action, string, error) {
	object := fresh(item)
	note, err := r.setOwners(ctx, item, object)
	if err = cmp.Or(err, r.bindToClaim(ctx, item, object)); err != nil {
		return Failed, "", err
	}
	live, err := r.get(ctx, item)
	if apierrors.IsNotFound(err) {
		var own string
		if own, err = r.create(ctx, item, object); !apierrors.IsAlreadyExists(err) {
			r.made[item.Key] = err == nil
			return Created, cmp.Or(own, note), err
		}
		live, err = r.get(ctx, item)
	}
	// Kubernetes makes this one as soon as there is a namespace, without what people had added to it.
	madeForUs := item.Key.Is("serviceaccounts") && item.Key.Name == "default" && r.made[objects.NamespaceKey(item.Key.Namespace)]
	switch {
	case err != nil:
		return Failed, "", err
	case live.GetDeletionTimestamp() != nil:
		return Failed, "it is still being deleted: try again once it is gone", nil
	case live.GetUID() == item.Object.GetUID() && live.GetResourceVersion() == item.Object.GetResourceVersion():
		return Kept, "it has not changed", nil
	case madeForUs:
		return Created, note, r.replace(ctx, item, object)
	case r.Overwrite && item.Role != Needed:
		return Replaced, note, r.replace(ctx, item, object)
	}
	return Kept, "it exists; --overwrite would replace it", r.adopt(ctx, item, live)
}

func (r *Recovery) replace(ctx context.Context, item Item, object *unstructured.Unstructured) error {
	return r.update(ctx, item, func(live *unstructured.Unstructured) { live.Object = inPlaceOf(item.Key, object, live).Object })
}

func (r *Recovery) update(ctx context.Context, item Item, edit func(*unstructured.Unstructured)) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := r.get(ctx, item)
		if err == nil {
			edit(live)
			_, err = r.resource(item).Update(ctx, live, metav1.UpdateOptions{DryRun: r.dryRun(), FieldManager: fieldManager})
		}
		return err
	})
}

func (r *Recovery) create(ctx context.Context, item Item, object *unstructured.Unstructured) (note string, err error) {
	k := item.Key
	if volume := text(object, "spec", "volumeName"); k.Is("persistentvolumeclaims") && volume != "" {
		note = fmt.Sprintf("it needs the PersistentVolume %s, whose data no backup of etcd holds: if that is Released, remove its spec.claimRef.uid", volume)
	}
	// The API server cannot judge an object that needs another which a dry run has not made.
	account := objects.Key{Resource: "serviceaccounts", Namespace: k.Namespace, Name: text(object, "spec", "serviceAccountName")}
	if r.DryRun && (r.made[objects.NamespaceKey(k.Namespace)] || r.made[k.DefinitionKey()] || r.made[account]) {
		return note, nil
	}
	try := func() error {
		_, err := r.resource(item).Create(ctx, object, metav1.CreateOptions{DryRun: r.dryRun(), FieldManager: fieldManager})
		return err
	}
	if err = try(); apierrors.IsNotFound(err) && r.made[k.DefinitionKey()] {
		_ = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, definitionTimeout, false, func(context.Context) (bool, error) {
			err = try()
			return !apierrors.IsNotFound(err), nil
		})
		delete(r.made, k.DefinitionKey()) // It has had its time.
	}
	for k.Is("services") && releaseRefused(object, err) {
		note, err = "its address or a node port was taken, so it has a new one", try()
	}
	if apierrors.HasStatusCause(err, metav1.CauseTypeUnexpectedServerResponse) && apierrors.IsNotFound(err) {
		err = errors.WithMessagef(err, "it is stored as %s, which the cluster does not serve, so get it, convert it and apply it", object.GetAPIVersion())
	}
	return note, cmp.Or(ctx.Err(), err)
}
