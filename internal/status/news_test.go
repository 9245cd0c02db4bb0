package status

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

func TestAReportIsNotPostponedIfALaterPassWouldReadIt(t *testing.T) {
	now := time.Now()
	for name, test := range map[string]struct {
		change func(*Inputs)
		news   bool
	}{
		"nothing has changed": {func(*Inputs) {}, false},
		"a timer starts":      {func(in *Inputs) { in.Report.Members[0].UnhealthySince = now }, true},
		"a timer stops":       {func(in *Inputs) { in.View.Machines[0].UnhealthySince = now }, true},
		"a timer runs on":     {func(in *Inputs) { in.View.Machines[0].UnhealthySince, in.Report.Members[0].UnhealthySince = now, now }, false},
		"a stray has gone":    {func(in *Inputs) { in.Report.Strays = nil }, true},
		"it is another stray": {func(in *Inputs) { in.Report.Strays[0].Member.ID = 3 }, true},
		"its timer starts":    {func(in *Inputs) { in.Report.Strays[0].UnhealthySince = now }, true},
	} {
		in := &Inputs{
			Objects: &inventory.Objects{Etcd: &etcdv1.EtcdadmCluster{}},
			View:    &plan.View{Machines: make([]plan.Machine, 1), StraysUnhealthySince: map[plan.ID]time.Time{2: {}}},
			Report: plan.Report{
				Quorum: true, Members: []plan.MemberReport{{Member: &plan.Member{ID: 1}}}, Strays: []plan.MemberReport{{Member: &plan.Member{ID: 2}}},
			},
		}
		test.change(in)
		NewWithT(t).Expect(in.HasNews()).To(Equal(test.news), name)
	}
}
