package plan

import (
	"reflect"
	"strings"
	"testing"
)

// handingOver has rolled from a to b and on to c, and no client has acknowledged either list.
func handingOver() *fixture {
	f := atRest("abc")
	f.Spec.Replicas, f.Spec.MaxSurge, f.leader = 1, 2, idOf("c")
	f.machine("a").Ownership, f.machine("b").Ownership = Released, Released
	f.Record.Earlier, f.Record.Endpoints, f.Announced = [][]string{urlsOf("a"), urlsOf("b")}, urlsOf("c"), urlsOf("c")
	return f
}

func TestWhichListsAnAcknowledgementLeaves(t *testing.T) {
	for _, tt := range []struct {
		name, value, announced string
		want                   [][]string
	}{
		{"a bare one counts for the list in status", "true", "c", [][]string{}},
		{"an empty one is a bare one", "", "c", [][]string{}},
		{"a bare one does not count for a list that status does not show yet", "true", "b", [][]string{urlsOf("b")}},
		{"a hash counts for its list", ListHash(urlsOf("c")), "c", [][]string{}},
		{"a hash does not pass the list in status", ListHash(urlsOf("c")), "b", [][]string{urlsOf("b")}},
		{"a late hash counts for no later list", ListHash(urlsOf("b")), "c", [][]string{urlsOf("b")}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			f := handingOver()
			f.Ack, f.Announced = Ack{Set: true, Value: tt.value}, urlsOf(tt.announced)
			if step := Next(f.view()); step.Action != WriteRecord || !reflect.DeepEqual(step.Record.Earlier, tt.want) {
				t.Errorf("got %s with %v, want %v", step.Action, step.Record.Earlier, tt.want)
			}
		})
	}
}

func TestStatusShowsNoNewListBesideAnAcknowledgement(t *testing.T) {
	for _, tt := range []struct {
		name string
		bend func(*fixture)
		want string
	}{
		{"there is none", func(f *fixture) { f.Ack = Ack{} }, "c"},
		{"it is for the list in status", func(*fixture) {}, "b"},
		{"it is for a status that was lost", func(f *fixture) { f.Announced = nil }, ""},
		{"it can be for no other list", func(f *fixture) { f.Announced, f.Record.Earlier = nil, nil }, "c"},
		{"the record is lost", func(f *fixture) { f.Ack, f.Record = Ack{}, Record{} }, "b"},
	} {
		f := handingOver()
		f.Ack, f.Announced = Ack{Set: true}, urlsOf("b")
		tt.bend(f)
		if got := Assess(f.view()).Endpoints; !reflect.DeepEqual(got, urlsOf(tt.want)) {
			t.Errorf("%s: got %v, want %v", tt.name, got, urlsOf(tt.want))
		}
	}
}

func TestHandover(t *testing.T) {
	decide(t, handingOver, []decision{
		{"released members wait for it", func(*fixture) {}, "Wait WaitingForHandover"},
		{"an unknown hash is removed and counts for nothing", func(f *fixture) { f.Ack = Ack{true, ListHash(urlsOf("z"))} }, "ClearAck CleaningUp"},
		{"a bare acknowledgement without a list in status counts for nothing", func(f *fixture) { f.Ack, f.Announced = Ack{Set: true}, nil }, "ClearAck CleaningUp"},
		{"a member that no list holds leaves", func(f *fixture) { f.Record.Earlier = f.Record.Earlier[1:] }, "RemoveMember RemovingMember a"},
		{"None waits for nobody", func(f *fixture) { f.Spec.Handover = None }, "WriteRecord HandedOver"},
		{"the last member of a list is kept even when dead", func(f *fixture) { f.downFor("a", testTimeout) }, "Blocked LastEndpoint"},
	})
}

func TestAnEarlyAcknowledgementGoesBeforeAListIsPublished(t *testing.T) {
	due := func() *fixture {
		f := threeAtRest()
		f.Record.Endpoints, f.Announced, f.Ack = urlsOf("a"), urlsOf("a"), Ack{Set: true}
		return f
	}
	decide(t, due, []decision{
		{"it is removed first", func(*fixture) {}, "ClearAck CleaningUp"},
		{"nothing is published while that fails", func(f *fixture) { f.Backoffs = map[Attempt]Backoff{{Action: ClearAck}: {}} }, "Wait StepFailed"},
		{"then the list is published", func(f *fixture) { f.Ack = Ack{} }, "WriteRecord Publishing"},
	})
}

func TestALostRecordIsRebuiltFromStatus(t *testing.T) {
	for _, tt := range []struct {
		name string
		bend func(*fixture)
		want Record
	}{
		{"at rest", func(*fixture) {}, Record{Endpoints: urlsOf("ab")}},
		{"in a hand-over", func(f *fixture) { f.HandoverPending = true }, Record{Endpoints: urlsOf("ab"), Earlier: [][]string{{}, urlsOf("a"), urlsOf("b")}}},
		{"without status", func(f *fixture) { f.Announced = nil }, Record{Endpoints: urlsOf("ab"), Earlier: [][]string{{}, urlsOf("a"), urlsOf("b")}}},
		{"before any client", func(f *fixture) { f.Announced, f.ClientSecret = nil, false }, Record{}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			f := atRest("ab")
			f.Record, tt.want.ClusterID = Record{}, testCluster
			tt.bend(f)
			if step := Next(f.view()); step.Action != WriteRecord || !reflect.DeepEqual(step.Record, tt.want) {
				t.Errorf("got %s with %+v, want %+v", step.Action, step.Record, tt.want)
			}
		})
	}
}

func TestNoClientIsPointedAtAnEmptyList(t *testing.T) {
	f := atRest("a")
	f.Record.Earlier, f.Record.Endpoints = [][]string{{}}, nil
	if got := Assess(f.view()).Handover; got.Reason != ReasonWaitingForHandover || !strings.Contains(got.Message, "the record of them is lost") {
		t.Errorf("got %+v", got)
	}
}
