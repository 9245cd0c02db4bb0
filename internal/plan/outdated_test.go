package plan

import (
	"testing"
	"time"
)

func TestJudge(t *testing.T) {
	const day = 24 * time.Hour
	today := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	type evidence struct {
		view    View
		machine Machine
		origin  Origin
	}
	type changes []func(*evidence)
	otherSettings := func(e *evidence) { e.origin.Revision, e.machine.Host.Settings = "old", "old" }
	otherHost := func(e *evidence) { e.origin.Revision, e.origin.HostRevision = "old", "old" }
	altered := func(e *evidence) { e.origin.Revision = Superseded }
	inPlace := func(e *evidence) { e.view.Spec.InPlace = true }
	silent := func(e *evidence) { e.machine.Host = Host{} }
	takenOver := func(e *evidence) { e.origin.TakenOver, e.machine.Host = true, Host{} }
	rollout := func(d time.Duration) func(*evidence) {
		return func(e *evidence) { e.view.Spec.RolloutAfter = today.Add(d) }
	}
	expires := func(d time.Duration) func(*evidence) {
		return func(e *evidence) { e.origin.CertificateExpiry = today.Add(d) }
	}
	rotation := func(r Rotation) func(*evidence) { return func(e *evidence) { e.view.Credentials.Rotation = r } }
	alarm := func(kind string) func(*evidence) {
		return func(e *evidence) { e.view.Probes = map[string]Probe{"a": {}, "b": {Alarms: []Alarm{{Type: kind}}}} }
	}
	const stays, updated, replaced = "stays", "is updated in place", "is replaced"

	for name, test := range map[string]struct {
		changes changes
		want    string
	}{
		"made from the spec":              {nil, stays},
		"other settings":                  {changes{otherSettings}, replaced},
		"other settings under InPlace":    {changes{otherSettings, inPlace}, updated},
		"the same settings under InPlace": {changes{inPlace}, stays},
		"another host under InPlace":      {changes{otherHost, inPlace}, replaced},
		"other settings under NOSPACE":    {changes{otherSettings, alarm("NOSPACE")}, updated},
		"other settings under CORRUPT":    {changes{otherSettings, alarm("CORRUPT")}, replaced},
		"rolled back to the spec":         {changes{altered}, updated},
		"altered, and silent":             {changes{altered, silent}, updated},
		"altered to other settings":       {changes{otherSettings, altered}, replaced},

		"rollout.after is to come":          {changes{rollout(time.Second)}, stays},
		"rollout.after is now":              {changes{rollout(0)}, replaced},
		"rollout.after is when it was made": {changes{rollout(-day)}, stays},
		"rollout.after under InPlace":       {changes{otherSettings, inPlace, rollout(0)}, replaced},

		"its agent can renew":             {changes{expires(day)}, stays},
		"its agent is yet to be pinned":   {changes{expires(day), func(e *evidence) { e.machine.Host = Host{Stage: HostFresh} }}, stays},
		"silent, with over half the time": {changes{silent, expires(16 * day)}, stays},
		"silent, with half the time":      {changes{silent, expires(15 * day)}, replaced},
		"silent, and no expiry is known":  {changes{silent}, stays},
		"silent, and the CA ends with it": {changes{silent, expires(day), func(e *evidence) { e.view.Credentials.CAExpiry = today.Add(day) }}, stays},
		"silent in a rotation":            {changes{silent, rotation(Introducing)}, stays},
		"taken over, and not due":         {changes{takenOver, expires(31 * day)}, stays},
		"taken over, and due":             {changes{takenOver, expires(30 * day)}, replaced},
		"taken over before a rotation":    {changes{takenOver, rotation(RotationDue)}, stays},
		"taken over in a rotation":        {changes{takenOver, rotation(Introducing)}, replaced},
	} {
		e := evidence{
			view: View{
				Now: today, Spec: Spec{Revision: "new", HostRevision: "new", Settings: "new"},
				Credentials: Credentials{RenewBefore: 30 * day, CAExpiry: today.Add(1000 * day)},
			},
			machine: Machine{UpToDate: true, InPlace: true, Host: Host{Agent: true, Stage: HostRunning, Settings: "new"}},
			origin:  Origin{Revision: "new", HostRevision: "new", Created: today.Add(-day)},
		}
		for _, change := range test.changes {
			change(&e)
		}
		m := &e.machine
		e.view.Judge(m, &e.origin)
		if m.UpToDate != (test.want == stays) || m.InPlace != (test.want == updated) {
			t.Errorf("%s: UpToDate %t and InPlace %t, want one that %s", name, m.UpToDate, m.InPlace, test.want)
		}
		if m.Altered != (e.origin.Revision == Superseded) || m.SameHost != (e.origin.HostRevision == "new") {
			t.Errorf("%s: Altered %t and SameHost %t for %+v", name, m.Altered, m.SameHost, e.origin)
		}
	}
}

func TestAnUpdateGetsTheSpecsRevisionOnlyIfItReachedTheSpec(t *testing.T) {
	c := &cluster{View: &View{Spec: Spec{Revision: "revision", Settings: "new"}}}
	for name, test := range map[string]struct {
		machine Machine
		want    string
	}{
		"the spec is as it was":            {Machine{SameHost: true, Host: Host{Settings: "new"}}, "revision"},
		"it has other settings since":      {Machine{SameHost: true, Host: Host{Settings: "old"}}, Superseded},
		"it asks for another host as well": {Machine{Host: Host{Settings: "new"}}, Superseded},
	} {
		step := c.recordUpdate(&participant{Machine: test.machine}, Record{})
		if step.Action != RecordUpdate || step.Revision != test.want || step.Settings != test.machine.Host.Settings {
			t.Errorf("%s: %s of %q with %q, want %q", name, step.Action, step.Revision, step.Settings, test.want)
		}
	}
}
