package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

const (
	// triesPerDomain is how many Machines may get no host in a failure domain before the others come first.
	// It is more than one because a Machine that is put elsewhere usually stays there.
	triesPerDomain = 2
	// domainsTimeout is how long a Cluster may report no failure domain before it is believed to have none.
	domainsTimeout = 5 * time.Minute
)

// newMachine is the step that makes a Machine, in the failure domain whose turn it is.
func (c *cluster) newMachine(failures Failure, message string) Step {
	step := Step{Action: CreateMachine, Notice: because(ReasonCreatingMachine, message)}
	if len(c.Spec.FailureDomains) == 0 {
		if !c.Spec.DomainsListed && c.anyPlaced() {
			step.Message += " Unlike others it gets no failure domain, because the Cluster marks none for the control plane. " +
				"To keep the members apart, set spec.machineTemplate.failureDomains."
		}
		return step
	}
	failed := c.domainFailures(failures)
	step.FailureDomain = slices.MinFunc(c.Spec.FailureDomains, func(a, b string) int {
		return cmp.Or(failed[a]/triesPerDomain-failed[b]/triesPerDomain, c.emptier(a, b))
	})
	if emptiest := slices.MinFunc(c.Spec.FailureDomains, c.emptier); emptiest != step.FailureDomain {
		step.Message += fmt.Sprintf(" It goes to the failure domain %s, because %d Machines got no host in %s.", step.FailureDomain, failed[emptiest], emptiest)
	}
	return step
}

// domainFailures counts the Machines that got no host in each failure domain. The counts lapse once a later Machine
// has joined: the fault may have been one of all domains, such as a quota, and be over.
func (c *cluster) domainFailures(failures Failure) map[string]int {
	if c.first(func(s *participant) bool { return s.voter() && s.Created.After(failures.At) }) != nil {
		return nil
	}
	return failures.Domains
}

func (c *cluster) anyPlaced() bool {
	return c.first(func(s *participant) bool { return s.FailureDomain != "" }) != nil
}

// emptier orders failure domains so that the wanted Machines are spread evenly, and then all of them.
func (c *cluster) emptier(a, b string) int {
	live := func(domain string) int {
		return c.count(func(s *participant) bool { return s.live() && s.FailureDomain == domain })
	}
	return cmp.Or(c.wantedIn(a)-c.wantedIn(b), live(a)-live(b))
}

func (c *cluster) wantedIn(domain string) int {
	return c.count(func(s *participant) bool { return s.wanted && s.FailureDomain == domain })
}

// awaitDomains is nil if a Machine can be placed now.
func (c *cluster) awaitDomains() []Step {
	// In a restore etcd may be down, and that counts for more than the spread.
	mayWait := !c.Spec.DomainsListed && c.Record.Restore.Name == ""
	switch {
	case len(c.Spec.FailureDomains) > 0:
	case len(c.Spec.MissingDomains) > 0:
		return []Step{{Action: Blocked, Notice: c.missingDomains()}}
	case mayWait && c.anyPlaced() && c.Now.Sub(c.NoDomainsSince) < domainsTimeout:
		return []Step{wait(ReasonWaitingForFailureDomains, fmt.Sprintf("A Machine is needed, but the Cluster no longer reports a failure domain for the control plane. "+
			"If none returns within %s, the Machine gets none. To go on at once, set spec.machineTemplate.failureDomains.", domainsTimeout))}
	}
	return nil
}

// missingDomains is set while the spec lists a failure domain that the Cluster does not report.
func (c *cluster) missingDomains() Notice {
	if len(c.Spec.MissingDomains) == 0 {
		return Notice{}
	}
	effect := "no Machine can be made"
	if len(c.Spec.FailureDomains) > 0 {
		effect = "new Machines go only to " + list(c.Spec.FailureDomains)
	}
	return because(ReasonFailureDomainMissing, fmt.Sprintf("spec.machineTemplate.failureDomains: the Cluster's status.failureDomains lacks %s, so %s. "+
		"Correct the list, or see why the infrastructure provider leaves that out.", list(c.Spec.MissingDomains), effect))
}

// misplaced is a Machine that has no host yet, and waits for one where the spec's own list would not put it.
// The Cluster's status has no say in this, because a provider drops a failure domain on any passing error.
func (c *cluster) misplaced(s *participant) bool {
	if !c.Spec.DomainsListed || !s.newcomer() || s.Provisioned || s.ClientURL != "" || s.Host.Stage != HostSilent {
		return false
	}
	listed := slices.Concat(c.Spec.FailureDomains, c.Spec.MissingDomains)
	if len(listed) == 0 {
		return s.FailureDomain != ""
	}
	return !slices.Contains(listed, s.FailureDomain)
}
