package plan

import (
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	testCluster ID = 0xc1
	testTimeout    = 150 * time.Second
)

// fixture is a View that tests bend. Machines are named by one letter, and their members' IDs are that letter.
type fixture struct {
	View
	members []Member
	leader  ID
}

func idOf(name string) ID { return ID(name[0]) }

func urlOf(name string) string { return "https://" + name + ":2379" }

func urlsOf(names string) []string {
	var urls []string
	for _, name := range strings.Split(names, "") {
		urls = append(urls, urlOf(name))
	}
	return urls
}

// atRest is a cluster with one healthy voter for each letter, the first of which leads.
func atRest(names string) *fixture {
	f := &fixture{leader: idOf(names), View: View{
		Now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
		Spec: Spec{
			Replicas: len(names), MaxSurge: len(names), Version: "3.6.18", Revision: "r1",
			UnhealthyTimeout: testTimeout, JoinTimeout: 20 * time.Minute,
		},
		Record:       Record{ClusterID: testCluster, Endpoints: urlsOf(names)},
		ClientSecret: true, Announced: urlsOf(names),
		Probes: map[string]Probe{}, LeaderSees: map[ID]bool{},
	}}
	for _, name := range strings.Split(names, "") {
		f.addVoter(name)
	}
	return f
}

func (f *fixture) addHost(name string, stage Stage) *Machine {
	f.Machines = append(f.Machines, Machine{
		Name: name, Created: f.Now, Ownership: Owned, Hooked: true, UpToDate: true,
		ClientURL: urlOf(name), PeerURL: "https://" + name + ":2380", Version: "3.6.18", Host: Host{Stage: stage},
	})
	return f.machine(name)
}

func (f *fixture) addVoter(name string) {
	m := f.addHost(name, HostRunning)
	m.MemberID, m.AddedAt, m.Ready = idOf(name), f.Now, true
	f.members = append(f.members, Member{ID: m.MemberID, Name: name, PeerURL: m.PeerURL, ClientURL: m.ClientURL})
	f.Probes[m.ClientURL] = Probe{Answer: Serving, ClusterID: testCluster, MemberID: m.MemberID, Committed: 100, Applied: 100}
	f.LeaderSees[m.MemberID] = true
}

func (f *fixture) addLearner(name string, applied uint64) {
	f.addVoter(name)
	f.machine(name).Ready, f.members[len(f.members)-1].Learner = false, true
	f.Probes[urlOf(name)] = Probe{Answer: Answered, ClusterID: testCluster, MemberID: idOf(name), Committed: applied, Applied: applied}
}

func (f *fixture) machine(name string) *Machine {
	return &f.Machines[slices.IndexFunc(f.Machines, func(m Machine) bool { return m.Name == name })]
}

// setHealth silences a member that is not healthy. Only for an unhealthy one does the leader confirm it.
func (f *fixture) setHealth(name string, health Health) {
	if health != Healthy {
		delete(f.Probes, urlOf(name))
		f.machine(name).Host = Host{}
		f.LeaderSees[idOf(name)] = health == Unknown
	}
}

func (f *fixture) downFor(name string, d time.Duration) {
	f.setHealth(name, Unhealthy)
	f.machine(name).UnhealthySince = f.Now.Add(-d)
}

func (f *fixture) view() View {
	for url, p := range f.Probes {
		if p.Answer >= Answered {
			p.Leader = f.leader
		}
		if p.Answer == Serving {
			p.Members = f.members
		}
		f.Probes[url] = p
	}
	return f.View
}

// decision bends a cluster at rest, and names the step that follows as "Action Reason Machine".
type decision struct {
	name string
	bend func(*fixture)
	want string
}

func decide(t *testing.T, start func() *fixture, decisions []decision) {
	t.Helper()
	for _, d := range decisions {
		t.Run(d.name, func(t *testing.T) {
			f := start()
			d.bend(f)
			step := Next(f.view())
			if got := strings.TrimSpace(string(step.Action) + " " + string(step.Reason) + " " + step.Machine); got != d.want {
				t.Errorf("got %q, want %q\n%s", got, d.want, step.Message)
			}
		})
	}
}

func threeAtRest() *fixture { return atRest("abc") }
