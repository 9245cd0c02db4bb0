package controllers

import (
	"slices"
	"time"

	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// failureDomains returns those that a Machine may be put in, and those of the spec's list that the Cluster lacks.
// Both are sorted. None counts as missing until the Cluster has its infrastructure.
func (o *objects) failureDomains() (usable, missing []string) {
	listed := o.etcd.Spec.MachineTemplate.FailureDomains
	if listed == nil {
		return o.controlPlaneDomains(), nil
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(*listed))) {
		if o.cluster == nil || o.infrastructurePending() || o.reportsDomain(name) {
			usable = append(usable, name)
		} else {
			missing = append(missing, name)
		}
	}
	return usable, missing
}

func (o *objects) reportsDomain(name string) bool {
	return o.cluster != nil && slices.ContainsFunc(o.cluster.Status.FailureDomains, func(domain clusterv1.FailureDomain) bool { return domain.Name == name })
}

func (o *objects) controlPlaneDomains() []string {
	if o.cluster == nil {
		return nil
	}
	var names []string
	for _, domain := range o.cluster.Status.FailureDomains {
		if ptr.Deref(domain.ControlPlane, false) {
			names = append(names, domain.Name)
		}
	}
	slices.Sort(names)
	return names
}

func (p *pass) noDomainsSince(now time.Time) time.Time {
	since := &p.memory.noDomainsSince
	inReportedDomain := func(m *clusterv1.Machine) bool { return p.reportsDomain(m.Spec.FailureDomain) }
	switch {
	case p.infrastructurePending() || len(p.controlPlaneDomains()) > 0 || slices.ContainsFunc(p.machines, inReportedDomain):
		*since = time.Time{}
	case since.IsZero():
		*since = now
	}
	return *since
}
