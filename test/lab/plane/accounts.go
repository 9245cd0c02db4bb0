package plane

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/pkg/errors"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ServiceAccount makes a namespace with a service account that is bound to the ClusterRoles, and signs in as it.
func (p *Plane) ServiceAccount(ctx context.Context, namespace, name string, clusterRoles ...string) (Identity, error) {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	objects := []client.Object{&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, account}
	for _, role := range clusterRoles {
		objects = append(objects, &rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: namespace + "-" + role},
			RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: name}},
		})
	}
	if err := p.Create(ctx, objects...); err != nil {
		return Identity{}, err
	}
	const year = 365 * 24 * 60 * 60
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(year))}}
	if err := p.Client.SubResource("token").Create(ctx, account, request); err != nil {
		return Identity{}, errors.Wrapf(err, "requesting a token for %s", name)
	}
	return p.identity(name, request.Status.Token)
}

// Create creates the objects in order, as Admin.
func (p *Plane) Create(ctx context.Context, objects ...client.Object) error {
	for _, object := range objects {
		if err := p.Client.Create(ctx, object); err != nil {
			return errors.Wrapf(err, "creating %T %s", object, object.GetName())
		}
	}
	return nil
}

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- level: None
  resources: [{group: coordination.k8s.io, resources: [leases]}]
- level: Metadata
  users: [%q]
  verbs: [create, update, patch, delete, deletecollection]
`

func (p *Plane) auditLog() string { return filepath.Join(p.opts.Dir, "audit.log") }

// Write is a request to change something, whether or not it succeeded or changed anything.
type Write struct {
	Time time.Time
	Verb string
	// Resource includes the subresource, as in "machines/status".
	Resource string
	Name     string
	Code     int32
}

func (w Write) String() string {
	return fmt.Sprintf("%s %s %s %s: %d", w.Time.Format("15:04:05.000"), w.Verb, w.Resource, w.Name, w.Code)
}

// Writes lists all that the audited user has sent to a namespace, except for leases, from the API server's audit log.
func (p *Plane) Writes(namespace string) ([]Write, error) {
	data, err := os.ReadFile(p.auditLog())
	if err != nil {
		return nil, errors.WithStack(err)
	}
	var writes []Write
	// The API server may be half-way through the last line.
	for line := range bytes.Lines(data[:bytes.LastIndexByte(data, '\n')+1]) {
		if !bytes.Contains(line, []byte(namespace)) {
			continue
		}
		var event auditv1.Event
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, errors.Wrap(err, "reading the audit log")
		}
		if ref := event.ObjectRef; ref != nil && ref.Namespace == namespace && event.ResponseStatus != nil {
			writes = append(writes, Write{
				Time: event.StageTimestamp.Time, Verb: event.Verb, Name: ref.Name, Code: event.ResponseStatus.Code,
				Resource: filepath.Join(ref.Resource, ref.Subresource),
			})
		}
	}
	return writes, nil
}
