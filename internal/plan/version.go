package plan

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// version is an etcd release. The zero value is unknown.
type version struct{ major, minor, patch int }

// The supported releases are 3.oldestMinor to 3.newestMinor.
const (
	oldestMinor = 5
	newestMinor = 7
)

// lastStop is the patch release that every member must run before any leaves a minor version.
// Earlier ones keep membership state that the next minor version misreads.
var lastStop = map[int]int{5: 32, 6: 11}

// firstSafeDefragmentation is the patch release from which a defragmentation beside a snapshot corrupts no data.
var firstSafeDefragmentation = map[int]int{5: 23, 6: 5}

// firstRestoring is the release whose etcdutl can move the revision ahead.
var firstRestoring = version{3, 5, 10}

// tooOldToRestore is false for a version that is not known. The agent checks the program itself.
func tooOldToRestore(release string) bool {
	v := parseVersion(release)
	return v.known() && v.compare(firstRestoring) < 0
}

func (c *cluster) initialVersionFault() Notice {
	if !c.Recovery.Initial || !c.disposable() || !tooOldToRestore(c.Spec.Version) {
		return Notice{}
	}
	return because(ReasonUnsupportedVersion, fmt.Sprintf("spec.initialSnapshot: etcd %s cannot restore a snapshot safely. "+
		"Set spec.etcdadmConfigSpec.cloudInitConfig.version to %s or later.", c.Spec.Version, firstRestoring))
}

// parseVersion ignores a leading "v" and a suffix such as "-rc.1".
func parseVersion(text string) version {
	var numbers [3]int
	part, digits := 0, 0
	for _, char := range []byte(strings.TrimPrefix(text, "v")) {
		if char == '-' || char == '+' {
			break
		}
		switch {
		case char == '.' && digits > 0 && part < 2:
			part, digits = part+1, 0
		case char >= '0' && char <= '9':
			numbers[part], digits = 10*numbers[part]+int(char-'0'), digits+1
		default:
			return version{}
		}
		if numbers[part] > largestVersionNumber {
			return version{}
		}
	}
	if part < 2 || digits == 0 {
		return version{}
	}
	return version{numbers[0], numbers[1], numbers[2]}
}

const largestVersionNumber = 1<<16 - 1

// MinorVersion returns "3.6" for "v3.6.18", and "" for what is not a whole version.
func MinorVersion(text string) string {
	v := parseVersion(text)
	if !v.known() {
		return ""
	}
	return fmt.Sprintf("%d.%d", v.major, v.minor)
}

func (v version) known() bool { return v != version{} }

func (v version) String() string {
	return strconv.Itoa(v.major) + "." + strconv.Itoa(v.minor) + "." + strconv.Itoa(v.patch)
}

func (v version) compare(o version) int {
	return cmp.Or(v.major-o.major, v.minor-o.minor, v.patch-o.patch)
}

func (c *cluster) lowestVersion() version {
	var lowest version
	for _, s := range c.participants {
		if !s.voter() && (c.quorum || !s.Ready) {
			continue
		}
		if v := s.version(); v.known() && (!lowest.known() || v.compare(lowest) < 0) {
			lowest = v
		}
	}
	return lowest
}

// versionFits is false for a host that installed a version which the cluster has since moved away from.
func (c *cluster) versionFits(s *participant) bool {
	return s.Version == "" || !checkVersion(s.Version, c.lowest).IsSet()
}

// versionWanted is also false for a host of an upgrade that was undone, whose vote could make that final.
func (c *cluster) versionWanted(s *participant) bool {
	return c.versionFits(s) && s.version().minor <= max(parseVersion(c.Spec.Version).minor, c.lowest.minor)
}

// Opens tells whether an etcd release can start from a snapshot that another took.
func Opens(release, snapshot string) bool {
	return parseVersion(release).minor >= parseVersion(snapshot).minor
}

func (c *cluster) versionFault() Notice {
	if c.lowers() {
		return c.downgradeFault()
	}
	if v := parseVersion(c.Spec.Version); c.Spec.AllowDowngrade && Unsupported(c.Spec.Version) == "" && v.minor < c.lowest.minor {
		return because(ReasonUnsafeUpgrade, fmt.Sprintf("%s: %s skips a minor version, as the members run %s. Go down to 3.%d first.", versionField, v, c.lowest, c.lowest.minor-1))
	}
	return cmp.Or(c.foreignVersionFault(), checkVersion(c.Spec.Version, c.lowest))
}

const versionField = "spec.etcdadmConfigSpec.cloudInitConfig.version"

// Unsupported says why no member may run that release, or is empty.
func Unsupported(release string) string {
	if v := parseVersion(release); v.major != 3 || v.minor < oldestMinor || v.minor > newestMinor {
		return fmt.Sprintf("etcd %s is not supported. Use a release from 3.%d to 3.%d.", release, oldestMinor, newestMinor)
	}
	return ""
}

// checkVersion judges a new member's version by the lowest that runs. etcd itself admits any newer one.
func checkVersion(wanted string, lowest version) Notice {
	const field = versionField
	v := parseVersion(wanted)
	switch {
	case v.major != 3 || v.minor < oldestMinor || v.minor > newestMinor:
		return because(ReasonUnsupportedVersion, field+": "+Unsupported(wanted))
	case !lowest.known() || v.minor == lowest.minor:
		return Notice{}
	case v.minor < lowest.minor:
		return because(ReasonUnsafeUpgrade, fmt.Sprintf("%s: %s cannot join a cluster that runs %s. Use a release of 3.%d or later, "+
			"or set spec.rollout.allowDowngrade to go down one minor version at a time.", field, v, lowest, lowest.minor))
	case v.minor > lowest.minor+1:
		return because(ReasonUnsafeUpgrade, fmt.Sprintf("%s: %s skips a minor version, as a member runs %s. Finish a rollout to 3.%d first.", field, v, lowest, lowest.minor+1))
	case lowest.patch < lastStop[lowest.minor]:
		return because(ReasonUnsafeUpgrade, fmt.Sprintf("%s: a member runs %s, which is too old to upgrade to %s. Finish a rollout to 3.%d.%d or a later patch first.",
			field, lowest, v, lowest.minor, lastStop[lowest.minor]))
	}
	return Notice{}
}

// reportOldCluster is for a cluster that was taken over too early. Before 3.5 a member list proves no quorum.
func reportOldCluster(c *cluster) []Step {
	return []Step{blocked(ReasonUnsupportedVersion, fmt.Sprintf("A member runs etcd %s, so the cluster is only probed. Upgrade it to 3.%d with the controller that made it.", c.lowest, oldestMinor))}
}
