package plan

import (
	"testing"
	"time"
)

func TestWhatSupersedesAComparison(t *testing.T) {
	now := threeAtRest().Now
	ago := func(seconds time.Duration) time.Time { return now.Add(-seconds * time.Second) }
	agreed, disputed := map[ID]uint32{1: 7, 2: 7}, map[ID]uint32{1: 7, 2: 8}
	for name, test := range map[string]struct {
		own      map[ID]uint32
		recorded Compared
		want     bool
	}{
		"its own record":                {agreed, Compared{At: ago(20)}, false},
		"its own dispute":               {disputed, Compared{At: ago(20), Dispute: disputed}, false},
		"a later comparison":            {agreed, Compared{At: ago(10)}, true},
		"a later failure":               {agreed, Compared{At: ago(20), FailingSince: ago(10)}, false},
		"an earlier dispute":            {agreed, Compared{At: ago(40), Dispute: disputed}, false},
		"a dispute found while it ran":  {agreed, Compared{At: ago(25), Dispute: disputed}, true},
		"a later dispute":               {agreed, Compared{At: ago(10), Dispute: disputed}, true},
		"a later difference, seen once": {agreed, Compared{At: ago(40), Dispute: disputed, FailingSince: ago(10)}, true},
		"a comparison in the future":    {agreed, Compared{At: now.Add(time.Hour)}, false},
		"a dispute in the future":       {agreed, Compared{At: now.Add(time.Hour), Dispute: disputed}, false},
	} {
		c := cluster{View: &View{Now: now, Record: Record{Compared: test.recorded}}}
		c.Comparison = Comparison{At: ago(20), Took: 10 * time.Second, Hashes: test.own}
		if got := c.lastComparison().At.IsZero(); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
