package plan

import (
	"testing"
	"time"
)

const testDay = 24 * time.Hour

// introducing is a rotation in which every member trusts both CAs, and the clients have heard of neither.
func introducing() *fixture {
	f := atRest("abc")
	end := f.Now.Add(300 * testDay)
	f.Credentials = Credentials{
		Issuer: "old", Trust: "both", CAExpiry: f.Now.Add(1000 * testDay), RenewBefore: 120 * testDay,
		Rotation: Introducing, ClientExpiry: end, ClientStale: true,
	}
	for i := range f.Machines {
		f.Machines[i].Host = Host{Stage: HostRunning, Agent: true, Expiry: end, Issuer: "old", Trust: "both"}
	}
	return f
}

func TestWhenARotationRenewsTheClientCertificate(t *testing.T) {
	silent := func(f *fixture) { f.machine("b").Host = Host{} }
	decide(t, introducing, []decision{
		{"every member trusts the next CA", func(*fixture) {}, "RenewClientSecret RenewingCertificates"},
		{"one may not", silent, "Wait RotatingCA"},
		{"one may not, and the certificate is near its end", func(f *fixture) {
			silent(f)
			f.Credentials.ClientExpiry = f.Now.Add(testDay)
		}, "RenewClientSecret RenewingCertificates"},
		{"the clients are still loading the last one", func(f *fixture) { f.Credentials.HeldExpiry = f.Now.Add(testDay) }, "Wait WaitingForClients"},
		{"an acknowledgement is there already", func(f *fixture) { f.Credentials.Acknowledged = true }, "ClearCredentialsAck CleaningUp"},
		{"the Secret was deleted, and cannot be issued yet", func(f *fixture) {
			f.Spec.Handover, f.ControlPlane = Automatic, ControlPlane{Exists: true, Asked: f.Record.Endpoints}
			f.ClientSecret, f.Credentials.ClientStale, f.Credentials.ClientExpiry = false, false, time.Time{}
		}, "Wait WaitingForControlPlane"},
		{"no CA could sign a longer one", func(f *fixture) {
			silent(f)
			f.Credentials.ClientExpiry, f.Credentials.CAExpiry = f.Now.Add(testDay), f.Now.Add(testDay)
		}, "Wait RotatingCA"},
	})
}

func TestTheNextCASignsNothingWhileAMemberMayNotTrustIt(t *testing.T) {
	for trust, want := range map[string]Signer{"both": NextCA, "old": OutgoingCA, "": OutgoingCA} {
		f := introducing()
		f.machine("b").Host.Trust = trust
		f.Credentials.ClientExpiry = f.Now.Add(testDay)
		if step := Next(f.view()); step.Action != RenewClientSecret || step.Signer != want {
			t.Errorf("with a member that trusts %q: got %s by the signer %d, want %d", trust, step.Action, step.Signer, want)
		}
	}
}
