package plan

import "slices"

// Overtaken is true if the objects, read again, show that etcd may have changed since this View's probes, as they do
// after another manager has acted. No step may rest on both: a member that joined meanwhile would seem to have left.
func (v *View) Overtaken(again *View) bool {
	before, after := &v.Record, &again.Record
	otherCluster := before.ClusterID != after.ClusterID || before.Token != after.Token
	otherStage := before.Restore.Token != after.Restore.Token || before.Restore.Phase != after.Restore.Phase
	if otherCluster || otherStage || before.Restart.Machine != after.Restart.Machine {
		return true
	}
	if !before.Defragmented.At.Equal(after.Defragmented.At) {
		return true
	}
	for i := range again.Machines {
		m := &again.Machines[i]
		var was Machine
		if j := slices.IndexFunc(v.Machines, func(earlier Machine) bool { return earlier.Name == m.Name }); j >= 0 {
			was = v.Machines[j]
		}
		if was.MemberID != m.MemberID || was.Ready != m.Ready || (m.Ready && was.Revision != m.Revision) {
			return true
		}
	}
	return false
}
