package plan

import "slices"

// Planner gives the Step and the Report of a View from one analysis. It reuses its memory for the next View, but
// carries no knowledge over. The zero value is ready for use.
type Planner struct {
	cluster cluster
	// storage is what cluster.participants point into.
	storage []participant
}

// Next returns the Step for a View.
func Next(v View) Step { return new(Planner).Analyze(&v).Next() }

// Assess returns the Report on a View.
func Assess(v View) Report { return new(Planner).Analyze(&v).Assess() }

// Analyze takes up a View, which must stay as it is for as long as Next and Assess are called. It returns p.
func (p *Planner) Analyze(v *View) *Planner {
	p.storage = slices.Grow(p.storage[:0], len(v.Machines))[:len(v.Machines)]
	clear(p.storage)
	participants := p.cluster.participants[:0]
	for i := range v.Machines {
		s := &p.storage[i]
		if s.Machine = v.Machines[i]; s.Seal != SealIntact {
			s.Machine = s.Believed()
		}
		participants = append(participants, s)
	}
	p.cluster = cluster{View: v, participants: participants}
	p.cluster.analyze()
	return p
}
