package plan

import (
	"testing"
	"time"
)

func TestTheStageOfARotation(t *testing.T) {
	today := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	made := today.Add(-time.Hour)
	for name, test := range map[string]struct {
		ca   CA
		want Rotation
	}{
		"nobody asks":               {CA{InUseSince: made}, NoRotation},
		"the time is to come":       {CA{InUseSince: made, RotateAfter: today.Add(time.Second)}, NoRotation},
		"the time has come":         {CA{InUseSince: made, RotateAfter: today}, RotationDue},
		"the CA is from that time":  {CA{InUseSince: made, RotateAfter: made}, NoRotation},
		"a bad next CA":             {CA{InUseSince: made, NextFault: "no key"}, RotationDue},
		"a next CA that is unasked": {CA{InUseSince: made, Next: true}, Introducing},
		"a next CA":                 {CA{InUseSince: made, RotateAfter: today, Next: true}, Introducing},
		"a previous CA":             {CA{InUseSince: made, RotateAfter: today, Previous: true}, Reissuing},
		"both":                      {CA{InUseSince: made, Next: true, Previous: true}, Reissuing},
	} {
		if got := test.ca.Rotation(today); got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}

func TestAMissingCAIsMadeOnlyIfNobodyTrustsTheLostOne(t *testing.T) {
	type decision struct{ withheld, etcd, agent bool }
	for name, test := range map[string]struct {
		evidence CAEvidence
		want     decision
	}{
		"a new cluster":                    {CAEvidence{}, decision{etcd: true, agent: true}},
		"a person brought etcd's":          {CAEvidence{EtcdCA: true}, decision{agent: true}},
		"both exist":                       {CAEvidence{EtcdCA: true, AgentCA: true}, decision{}},
		"a host is booting":                {CAEvidence{Machines: true}, decision{etcd: true, agent: true}},
		"an agent is enrolled":             {CAEvidence{Machines: true, Pinned: true}, decision{etcd: true}},
		"a cluster runs":                   {CAEvidence{Machines: true, Pinned: true, History: true}, decision{}},
		"a cluster is taken over":          {CAEvidence{Machines: true, History: true, ClientSecret: true}, decision{agent: true}},
		"only the record is left":          {CAEvidence{History: true, ClientSecret: true}, decision{agent: true}},
		"a client Secret beside Machines":  {CAEvidence{Machines: true, ClientSecret: true}, decision{agent: true}},
		"a client Secret alone":            {CAEvidence{ClientSecret: true}, decision{withheld: true}},
		"a client Secret and a restore":    {CAEvidence{ClientSecret: true, Restoring: true}, decision{agent: true}},
		"a control plane that is not ours": {CAEvidence{ControlPlaneFault: true}, decision{withheld: true}},
	} {
		e := test.evidence
		if got := (decision{e.Withheld(), e.MakeEtcdCA(), e.MakeAgentCA()}); got != test.want {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}

func TestAStaleClientCertificate(t *testing.T) {
	for name, test := range map[string]struct {
		issue    ClientIssue
		rotation Rotation
		want     bool
	}{
		"ours, for these CAs":         {ClientIssue{Ours: true, Trust: "both"}, Introducing, false},
		"ours, for other CAs":         {ClientIssue{Ours: true, Trust: "old"}, NoRotation, true},
		"ours, from the outgoing CA":  {ClientIssue{Ours: true}, Introducing, true},
		"another's":                   {ClientIssue{}, NoRotation, false},
		"another's, before a next CA": {ClientIssue{}, RotationDue, false},
		"another's, with a next CA":   {ClientIssue{}, Introducing, true},
	} {
		if got := (Credentials{Trust: "both", Rotation: test.rotation}).Stale(test.issue); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestTheNextCASignsForClientsOnceEveryMemberTrustsIt(t *testing.T) {
	for name, test := range map[string]struct {
		rotation Rotation
		trust    string
		want     Signer
	}{
		"no rotation":              {NoRotation, "old", CurrentCA},
		"the member trusts both":   {Introducing, "both", NextCA},
		"it trusts only the old":   {Introducing, "old", OutgoingCA},
		"its agent is silent":      {Introducing, "", OutgoingCA},
		"the new CA signs for all": {Reissuing, "both", CurrentCA},
	} {
		c := &cluster{
			View:         &View{Credentials: Credentials{Trust: "both", Rotation: test.rotation}},
			participants: []*participant{{}, {member: &Member{}, Machine: Machine{Host: Host{Trust: test.trust}}}},
		}
		if got := c.clientSigner(); got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}
