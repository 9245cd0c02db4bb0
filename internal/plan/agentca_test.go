package plan

import (
	"strings"
	"testing"
)

func TestTheAgentsOldCAIsKeptForAMemberWithoutAMachine(t *testing.T) {
	v := threeAtRest().view()
	v.Credentials.AgentCA = Reissuing
	if step := replaceAgentCA(analyze(&v))[0]; step.Action != AdvanceAgentCA {
		t.Errorf("with every Machine: got %s, %q", step.Action, step.Message)
	}
	absent := v.Machines[0].MemberID
	v.Machines = v.Machines[1:]
	if step := replaceAgentCA(analyze(&v))[0]; step.Action != Wait || !strings.Contains(step.Message, "while member "+absent.String()+" has no Machine") {
		t.Errorf("with one absent: got %s, %q", step.Action, step.Message)
	}
}
