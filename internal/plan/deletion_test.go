package plan

import "testing"

func TestADeletionDestroysOnlyOnEvidence(t *testing.T) {
	owned, stale, released := Machine{Ownership: Owned}, Machine{Ownership: Stale}, Machine{Ownership: Released}
	going := Machine{Ownership: Released, Deleting: true}
	for name, test := range map[string]struct {
		Deletion
		want Teardown
	}{
		"all is still owned":                     {Deletion{Owned: []bool{true, true}, Machines: []Machine{owned, released}}, Destroy},
		"only the Machines are left":             {Deletion{Machines: []Machine{owned}}, Destroy},
		"the foreground":                         {Deletion{Foreground: true, Machines: []Machine{stale}}, Destroy},
		"an owned Machine is being deleted":      {Deletion{Machines: []Machine{going, {Ownership: Owned, Deleting: true}}}, Destroy},
		"the collector is about to orphan":       {Deletion{Orphaning: true, Owned: []bool{true}, Machines: []Machine{owned}}, Orphan},
		"it has orphaned":                        {Deletion{Owned: []bool{false}, Machines: []Machine{stale}}, Orphan},
		"and the record is lost":                 {Deletion{Machines: []Machine{stale}}, Orphan},
		"and only released Machines are left":    {Deletion{Machines: []Machine{released}}, Orphan},
		"and every Machine is being deleted":     {Deletion{Machines: []Machine{going, {Ownership: Stale, Deleting: true}}}, Orphan},
		"and no Machine is left":                 {Deletion{}, Orphan},
		"and a late pass took the record back":   {Deletion{Owned: []bool{true}, Machines: []Machine{stale}}, Orphan},
		"and a late pass took the Machines back": {Deletion{Owned: []bool{true, false}, Machines: []Machine{owned}}, Orphan},
	} {
		if got := test.Teardown(); got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}
