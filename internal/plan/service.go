package plan

import "slices"

// ServiceMembers decides which client URLs the Service offers: those of the healthy voters that stay or, while there
// is none, of those that are leaving. The Report must be this View's.
func (v *View) ServiceMembers(report *Report) []string {
	var staying, leaving []string
	for i := range v.Machines {
		switch m, state := &v.Machines[i], &report.Members[i]; {
		case state.Member == nil || state.Member.Learner || state.Health != Healthy:
		case m.Deleting || m.Ownership == Released:
			leaving = append(leaving, m.ClientURL)
		default:
			staying = append(staying, m.ClientURL)
		}
	}
	if len(staying) == 0 {
		return leaving
	}
	return staying
}

// AliasesFor decides which stable endpoints a new Machine's certificate names. Beside its own, they are those that
// a client may still use, because they will lead to the new member too.
func (v *View) AliasesFor(own []string) []string {
	aliases := slices.Clone(own)
	for i := range v.Machines {
		for _, alias := range v.Machines[i].Believed().Aliases {
			lists := func(list []string) bool { return slices.Contains(list, alias) }
			if lists(v.Record.Endpoints) || slices.ContainsFunc(v.Record.Earlier, lists) {
				aliases = append(aliases, alias)
			}
		}
	}
	slices.Sort(aliases)
	return slices.Compact(aliases)
}
