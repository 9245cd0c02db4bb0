package probe

import (
	"context"
	"crypto/tls"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/etcd"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// smallEtcd has a member at each address, of which the first leads. Its zero fields are a healthy cluster.
type smallEtcd struct {
	Network
	members []plan.Member
	// down does not answer, and cutOff applies nothing.
	down, cutOff plan.ID
	denied       bool
	// recordAt is the revision at which etcd holds the record, if it does.
	recordAt  int64
	committed atomic.Uint64
}

type smallMember struct {
	Member
	*smallEtcd
	self plan.Member
}

func (e *smallEtcd) Member(clientURL string, _ *tls.Config) Member {
	i := slices.IndexFunc(e.members, func(m plan.Member) bool { return m.ClientURL == clientURL })
	return smallMember{smallEtcd: e, self: e.members[i]}
}

func (m smallMember) Probe(context.Context) etcd.Probe {
	committed := m.committed.Load()
	p := plan.Probe{Answer: plan.Serving, ClusterID: 7, MemberID: m.self.ID, Leader: 1, Committed: committed, Applied: committed, Members: m.members}
	if m.self.Learner {
		p.Answer, p.Members = plan.Answered, nil
	}
	switch m.self.ID {
	case m.down:
		return etcd.Probe{}
	case m.cutOff:
		p.Applied = 0
	}
	return etcd.Probe{Probe: p, Learner: m.self.Learner}
}

func (m smallMember) Touch(context.Context) error {
	m.committed.Add(1)
	return nil
}

func (m smallMember) Traffic(context.Context) (etcd.Traffic, error) {
	traffic := etcd.Traffic{}
	for _, peer := range m.members[1:] {
		if traffic[peer.ID] = 0; peer.ID != m.down && peer.ID != m.cutOff {
			traffic[peer.ID] = float64(time.Now().Unix())
		}
	}
	return traffic, nil
}

func (m smallMember) Hash(context.Context, int64) (etcd.Hash, error) {
	if m.denied {
		return etcd.Hash{}, etcd.ErrDenied
	}
	return etcd.Hash{}, etcd.ErrNotYet
}

func (m smallMember) Modified(context.Context, string) (int64, error) { return m.recordAt, nil }

func (smallMember) Close() {}

func TestWhatAPassFindsOut(t *testing.T) {
	const second, learner = "https://192.0.2.2:2379", "https://192.0.2.3:2379"
	caughtUp := func(r Results) bool {
		return r.Members[learner].Applied >= r.Members["https://192.0.2.1:2379"].Committed
	}
	for name, test := range map[string]struct {
		etcd *smallEtcd
		want OmegaMatcher
	}{
		"all is well": {&smallEtcd{}, And(Satisfy(caughtUp), HaveField("Members", HaveLen(3)), HaveField("LeaderSees", BeNil()),
			HaveField("Denied", false), HaveField("Hosting", plan.HostedElsewhere))},
		"a voter is down": {&smallEtcd{down: 2}, And(HaveField("Members", HaveKeyWithValue(second, BeZero())),
			HaveField("LeaderSees", map[plan.ID]bool{1: true, 2: false, 3: true}))},
		"the learner of an idle cluster is cut off": {&smallEtcd{cutOff: 3}, And(Not(Satisfy(caughtUp)), HaveField("LeaderSees", HaveKeyWithValue(plan.ID(3), false)))},
		"the manager lacks its role":                {&smallEtcd{denied: true}, HaveField("Denied", true)},
		"etcd holds the very record":                {&smallEtcd{recordAt: 12}, HaveField("Hosting", plan.SelfHosted)},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				o := &inventory.Objects{Etcd: &etcdv1.EtcdadmCluster{}}
				o.Record.ClusterID, o.Record.Object = 7, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "12"}}
				for id := plan.ID(1); id <= 3; id++ {
					address := "192.0.2." + id.String()
					test.etcd.members = append(test.etcd.members, plan.Member{ID: id, ClientURL: inventory.ClientURL(address), Learner: id == 3})
					// They were taken over, and so have no agents.
					o.Machines = append(o.Machines, &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Name: address, Annotations: map[string]string{
						etcdv1.AddressAnnotation: address, etcdv1.MemberIDAnnotation: id.String(),
					}}})
				}
				var prober Prober
				connections := NewConnections(test.etcd, Credentials{})
				prober.Probe(t.Context(), connections, o, nil, Activity{})
				time.Sleep(silence)
				NewWithT(t).Expect(prober.Probe(t.Context(), connections, o, nil, Activity{})).To(test.want)
			})
		})
	}
}
