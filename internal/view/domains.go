package view

import "slices"

// failureDomains returns those that a Machine may be put in, and those of the spec's list that the Cluster lacks.
// Both are sorted. None counts as missing until the Cluster has its infrastructure.
func failureDomains(objects *Objects) (usable, missing []string) {
	d := &objects.Domains
	if !d.Listed {
		return d.ControlPlane, nil
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(d.Wanted))) {
		if d.NoCluster || objects.InfrastructurePending || slices.Contains(d.Reported, name) {
			usable = append(usable, name)
		} else {
			missing = append(missing, name)
		}
	}
	return usable, missing
}

// hasDomains is true if the Cluster reports a domain for a control plane, or one that a Machine is in.
func hasDomains(objects *Objects) bool {
	if len(objects.Domains.ControlPlane) > 0 {
		return true
	}
	for i := range objects.Machines {
		if slices.Contains(objects.Domains.Reported, objects.Machines[i].FailureDomain) {
			return true
		}
	}
	return false
}
