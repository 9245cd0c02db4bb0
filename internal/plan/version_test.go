package plan

import (
	"strings"
	"testing"
)

func TestTheVersionGuardJudgesByTheLowestRunningVersion(t *testing.T) {
	for _, tt := range []struct {
		running, wanted string
		want            Reason
	}{
		{"3.5.32 3.5.37 3.5.37", "3.6.18", ""},
		{"3.6.11 3.6.11 3.6.11", "v3.7.5", ""},
		{"3.6.18 3.6.18 3.6.18", "3.6.0", ""},
		{"3.6.18 3.5.37 3.6.18", "3.5.37", ""},
		{"3.5.37 3.5.31 3.5.37", "3.6.18", ReasonUnsafeUpgrade},
		{"3.6.10 3.6.18 3.6.18", "3.7.5", ReasonUnsafeUpgrade},
		{"3.6.18 3.6.18 3.5.37", "3.7.5", ReasonUnsafeUpgrade},
		{"3.6.18 3.6.18 3.6.18", "3.5.37", ReasonUnsafeUpgrade},
		{"3.5.37 3.5.37 3.5.37", "3.4.14", ReasonUnsupportedVersion},
		{"3.7.5 3.7.5 3.7.5", "3.8.0", ReasonUnsupportedVersion},
		{"3.7.5 3.7.5 3.7.5", "4.7.0", ReasonUnsupportedVersion},
		{"3.7.5 3.7.5 3.7.5", "latest", ReasonUnsupportedVersion},
	} {
		t.Run(tt.running+" to "+tt.wanted, func(t *testing.T) {
			f := threeAtRest()
			f.Spec.Version = tt.wanted
			for i, running := range strings.Fields(tt.running) {
				m := &f.Machines[i]
				p := f.Probes[m.ClientURL]
				p.Version, m.UpToDate = running, false
				f.Probes[m.ClientURL] = p
			}
			step := Next(f.view())
			if tt.want == "" && step.Action != CreateMachine {
				t.Errorf("got %s, want a rollout: %s", step.Action, step.Message)
			}
			if tt.want != "" && (step.Action != Blocked || step.Reason != tt.want || !strings.Contains(step.Message, "cloudInitConfig.version")) {
				t.Errorf("got %s %s, want Blocked %s with the field's name: %s", step.Action, step.Reason, tt.want, step.Message)
			}
		})
	}
}

func TestASilentMemberStillCountsWithTheVersionThatItLastRan(t *testing.T) {
	f := threeAtRest()
	f.Spec.Version, f.machine("c").Version = "3.7.5", "3.5.37"
	f.setHealth("c", Unknown)
	if r := Assess(f.view()); r.Version != "3.5.37" || r.Fault.Reason != ReasonUnsafeUpgrade {
		t.Errorf("got version %q and fault %+v", r.Version, r.Fault)
	}
}

func TestParseVersion(t *testing.T) {
	for text, want := range map[string]version{
		"3.6.18": {3, 6, 18}, "v3.6.18": {3, 6, 18}, "3.7.0-rc.1": {3, 7, 0}, "v3.5.21+eks.4": {3, 5, 21},
		"": {}, "3.6": {}, "3.6.18.1": {}, "3..18": {}, "vv3.6.18": {}, "3.-6.1": {}, "3. 6.18": {}, "3.6.99999999999": {},
	} {
		if got := parseVersion(text); got != want {
			t.Errorf("parseVersion(%q) = %v, want %v", text, got, want)
		}
	}
}

func FuzzParseVersion(f *testing.F) {
	for _, seed := range []string{"3.6.18", "v3.5.32", "3.7.0-rc.1+x", "", "v", "3.6", "3.6.18.1", "03.06.018", "3.65536.0", "+3.6.1", "3.6.\x00", "٣.٦.١"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		v := parseVersion(text)
		if again := parseVersion(v.String()); again != v {
			t.Errorf("%q is %v, which reads back as %v", text, v, again)
		}
		if !strings.HasPrefix(text, "v") && parseVersion("v"+text) != v {
			t.Errorf("a leading v changes %q", text)
		}
		admitted := !checkVersion(text, version{3, 6, 18}).IsSet()
		if want := v.major == 3 && (v.minor == 6 || v.minor == 7); admitted != want {
			t.Errorf("%q is %v, and admitted beside 3.6.18: %t", text, v, admitted)
		}
	})
}
