package sim

import (
	"cmp"
	"slices"
)

// domains are the failure domains of the Cluster's status, and those of the spec. listed is nil if the spec has no list.
type domains struct{ reported, listed []string }

var domainSets = [][]string{nil, {"a", "b", "c"}, {"a", "b"}, {"c"}}

// split is the oracle's.
func (d domains) split() (usable, missing []string) {
	if d.listed == nil {
		return d.reported, nil
	}
	for _, name := range d.listed {
		if slices.Contains(d.reported, name) {
			usable = append(usable, name)
		} else {
			missing = append(missing, name)
		}
	}
	return usable, missing
}

// allow is true if a new Machine may be put there. "" is no failure domain.
func (d domains) allow(name string) bool {
	switch {
	case d.listed == nil:
		return slices.Contains(d.reported, name) || (len(d.reported) == 0 && name == "")
	case len(d.listed) == 0:
		return name == ""
	}
	return slices.Contains(d.listed, name) && slices.Contains(d.reported, name)
}

// changeDomains is a fault of the provider's, or an edit of the list.
func (w *world) changeDomains() string {
	d, set := &w.api.cluster.edit().domains, domainSets[w.dice.below(len(domainSets))]
	switch w.dice.below(6) {
	case 0:
		d.reported = set
		return "the Cluster has " + listOf(set)
	case 1:
		before := d.reported
		d.reported = set
		return "the Cluster has " + listOf(set) + " " + w.until("the change of the failure domains", func() { w.api.cluster.edit().domains.reported = before })
	case 2:
		d.listed = append([]string{}, set...)
		return "the spec lists " + listOf(set)
	case 3:
		w.defaultDomain, d.listed = "z", []string{}
		return "the spec lists none, and the provider chooses z"
	}
	w.brokenDomain = oneOf(&w.dice, "a", "b", "c")
	return "no host boots in " + w.brokenDomain
}

// provision fails in the broken failure domain for good, unless there is no other to go to.
func (w *world) provision(m *machine) {
	if usable, _ := w.api.cluster.domains.split(); w.brokenDomain != "" && m.FailureDomain == w.brokenDomain && len(usable) > 1 {
		m.config.host.flaw = neverBoots
		w.seen["a failure domain makes no host"]++
		return
	}
	m.Provisioned, m.FailureDomain = true, cmp.Or(m.FailureDomain, w.defaultDomain)
}
