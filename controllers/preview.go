package controllers

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/bootstrap"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/etcd"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// Proposal is a change that has not been made.
type Proposal struct {
	// Current is the EtcdadmCluster as it is, or the zero value. Next is what the API server would make of it.
	Current, Next *etcdv1.EtcdadmCluster
	// Others would be applied with it. They stand in for objects that do not exist yet, such as a new template.
	Others []*unstructured.Unstructured
}

// Preview returns the View that the reconciler would have after the change, and what that View cannot know.
// It writes nothing, reads no Secret and contacts no host: what those would tell is taken from status.
func Preview(ctx context.Context, c client.Client, proposal Proposal) (view plan.View, caveats []string, err error) {
	o := &onlooker{Client: client.NewDryRunClient(c), Proposal: proposal}
	r := &Reconciler{Client: o, APIReader: o, Network: DirectNetwork{}}
	p := &pass{Reconciler: r, memory: &memory{serviceSince: proposal.Next.CreationTimestamp.Time, hosting: plan.HostedElsewhere}}
	if p.objects, err = r.read(ctx, o, client.ObjectKeyFromObject(proposal.Next), &objects{readAt: time.Now()}); err != nil {
		return view, nil, err
	}
	p.checkTemplate(ctx)
	switch {
	case o.failure.Load() != nil:
		return view, nil, *o.failure.Load()
	case p.deleting():
		return view, nil, errors.Errorf("%s is being deleted, so its spec changes nothing", p.etcd.Name)
	case p.record.Restore.Name != "":
		return view, nil, errors.Errorf("the EtcdRestore %s is under way: ask again when it has ended", p.record.Restore.Name)
	}
	// Status does not hold what it takes to foresee the end of these.
	if step := conditions.Get(proposal.Current, etcdv1.BlockedCondition); step != nil &&
		(step.Reason == string(plan.ReasonAlarm) || step.Reason == string(plan.ReasonDataDiffers)) {
		return view, nil, errors.Errorf("nothing can be foreseen for %s now: %s", p.etcd.Name, step.Message)
	}
	p.facts = p.recallFacts()
	p.view = p.buildView()
	p.heedUnreadable()
	view = p.view
	view.NoDomainsSince = time.Time{} // that wait ends by itself, and no time passes in a forecast
	p.recallSecrets(&view, proposal.Current)
	return view, p.caveats(view), nil
}

// recallFacts makes up the answers that would have led to the EtcdMembers.
func (p *pass) recallFacts() facts {
	f := facts{members: map[string]etcd.Probe{}, hosts: map[agent.Target]hostAnswer{}, leaderSees: map[plan.ID]bool{}}
	listing := plan.Probe{Answer: plan.Serving, ClusterID: p.record.ClusterID}
	var healthy []plan.Member
	for _, m := range p.machines {
		shown := p.members[m.Name]
		if shown == nil || shown.Status.MemberID == "" {
			continue
		}
		status := shown.Status
		member := plan.Member{ID: parseID(status.MemberID), Name: m.Name, PeerURL: status.PeerURL, ClientURL: status.ClientURL, Learner: status.Role == etcdv1.LearnerRole}
		listing.Members = append(listing.Members, member)
		if status.Leader {
			listing.Leader = member.ID
		}
		// A learner is taken to catch up.
		well := member.Learner || conditions.IsTrue(shown, etcdv1.HealthyCondition)
		f.leaderSees[member.ID] = well || !conditions.IsFalse(shown, etcdv1.HealthyCondition)
		if well {
			healthy = append(healthy, member)
			f.hosts[p.target(m)] = hostAnswer{status: p.recallHost(m, status)}
		}
	}
	for _, stray := range p.etcd.Status.StrayMembers {
		// Status does not say where a stray serves, and any URL of its own will do.
		member := plan.Member{ID: parseID(stray.MemberID), Name: stray.Name, PeerURL: stray.PeerURL, ClientURL: stray.PeerURL}
		listing.Members = append(listing.Members, member)
		if f.leaderSees[member.ID] = stray.UnhealthySince == nil; stray.UnhealthySince == nil {
			healthy = append(healthy, member)
		}
	}
	slices.SortFunc(listing.Members, func(a, b plan.Member) int { return cmp.Compare(a.ID, b.ID) })
	for _, member := range healthy {
		probe := listing
		if probe.MemberID = member.ID; member.Learner {
			probe.Answer, probe.Members = plan.Answered, nil
		}
		f.members[member.ClientURL] = etcd.Probe{Probe: probe}
	}
	return f
}

// presentCA stands for the digests of the CA, which only its Secret has.
const presentCA = "the present CA"

func (p *pass) recallHost(m *clusterv1.Machine, shown etcdv1.EtcdMemberStatus) *agent.Status {
	if inherited(m) {
		return nil
	}
	status := &agent.Status{
		Install: agent.InstallStatus{State: agent.InstallDone, Version: shown.Version},
		Etcd:    agent.EtcdStatus{State: agent.EtcdRunning, CertificateExpiry: timeOf(shown.CertificateExpiry), Issuer: presentCA, Trust: presentCA},
	}
	if config := p.configOf(m); config != nil {
		status.Settings.Current = bootstrap.InstallRequest(config.Spec).Digest()
	}
	return status
}

// recallSecrets fills in what the View has from Secrets.
func (p *pass) recallSecrets(v *plan.View, current *etcdv1.EtcdadmCluster) {
	status := p.etcd.Status
	v.ClientSecret, v.ControlPlane.Woken = status.CreationComplete, status.CreationComplete
	v.Credentials = plan.Credentials{Issuer: presentCA, Trust: presentCA, CAExpiry: timeOf(status.CAExpiry), ClientExpiry: timeOf(status.CertificateExpiry)}
	_, v.Credentials.RenewBefore = p.lifetimes()
	after := timeOf(p.etcd.Spec.Certificates.RotateCAAfter)
	if status.CreationComplete && !after.After(v.Now) && after.After(p.etcd.CreationTimestamp.Time) && after.After(timeOf(current.Spec.Certificates.RotateCAAfter)) {
		v.Credentials.Rotation = plan.RotationDue
	}
	p.recallAgentCA(v, current)
	if blocked := p.blockedBy(reasonInvalidCA, reasonClusterTaken, plan.ReasonSealBroken); !v.Obstacle.IsSet() {
		v.Obstacle = blocked
	}
}

// blockedBy is what status says, if the cluster is blocked for one of the reasons.
func (p *pass) blockedBy(reasons ...plan.Reason) plan.Notice {
	if c := conditions.Get(p.etcd, etcdv1.BlockedCondition); c != nil && slices.Contains(reasons, plan.Reason(c.Reason)) {
		return notice(plan.Reason(c.Reason), c.Message)
	}
	return plan.Notice{}
}

func (p *pass) caveats(v plan.View) []string {
	caveats := bootstrap.Ignored(p.etcd.Spec.EtcdadmConfigSpec)
	if blocked := p.blockedBy(plan.ReasonAlarm, plan.ReasonDataDiffers); blocked.IsSet() {
		caveats = append(caveats, "The forecast leaves out what blocks the cluster now: "+blocked.Message)
	}
	if c := conditions.Get(p.etcd, etcdv1.CertificatesCurrentCondition); c != nil && c.Status == metav1.ConditionFalse {
		caveats = append(caveats, "The forecast leaves out work on certificates that has begun: "+c.Message)
	}
	if v.Credentials.Rotation != plan.NoRotation {
		caveats = append(caveats, "If you brought the present CA, the rotation waits until you bring the next.")
	}
	if after := timeOf(p.etcd.Spec.Rollout.After); after.After(v.Now) {
		caveats = append(caveats, fmt.Sprintf("spec.rollout.after replaces every Machine at %s, which is not part of the forecast.", after.UTC().Format(time.RFC3339)))
	}
	if after := timeOf(p.etcd.Spec.Certificates.RotateCAAfter); after.After(v.Now) {
		caveats = append(caveats, fmt.Sprintf("spec.certificates.rotateCAAfter replaces the CA at %s, which is not part of the forecast.", after.UTC().Format(time.RFC3339)))
	}
	if after := timeOf(p.etcd.Spec.Certificates.RotateAgentCAAfter); after.After(v.Now) {
		caveats = append(caveats, fmt.Sprintf("spec.certificates.rotateAgentCAAfter replaces every Machine at %s, which is not part of the forecast.", after.UTC().Format(time.RFC3339)))
	}
	return caveats
}

// onlooker shows the reconciler the management cluster as a Proposal would leave it, without its Secrets.
type onlooker struct {
	client.Client
	Proposal
	// failure is a read that failed. The reconciler carries on after some, and would blame its own rights.
	failure atomic.Pointer[error]
}

func (o *onlooker) Get(ctx context.Context, key client.ObjectKey, object client.Object, opts ...client.GetOption) error {
	switch object := object.(type) {
	case *corev1.Secret:
		return apierrors.NewNotFound(corev1.Resource("secrets"), key.Name)
	case *etcdv1.EtcdadmCluster:
		o.Next.DeepCopyInto(object)
		return nil
	}
	err := o.Client.Get(ctx, key, object, opts...)
	if kind, unknown := o.GroupVersionKindFor(object); apierrors.IsNotFound(err) && unknown == nil {
		for _, other := range o.Others {
			if other.GroupVersionKind().GroupKind() == kind.GroupKind() && client.ObjectKeyFromObject(other) == key {
				return runtime.DefaultUnstructuredConverter.FromUnstructured(other.DeepCopy().Object, object)
			}
		}
	}
	return o.noted(err)
}

func (o *onlooker) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	// Only the manager's cache has the indexes that fields are matched by.
	options := (&client.ListOptions{}).ApplyOptions(opts)
	options.FieldSelector = nil
	return o.noted(o.Client.List(ctx, list, options))
}

func (*onlooker) Patch(context.Context, client.Object, client.Patch, ...client.PatchOption) error {
	return nil
}

func (o *onlooker) noted(err error) error {
	if client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) {
		o.failure.CompareAndSwap(nil, &err)
	}
	return err
}
