package plan

// While etcd denies the manager its root role, no member can join, leave or be compared. Certificates expire all the same.
var deniedRules = []rule{
	adoptMachines,
	fenceLatecomers,
	renewCertificates,
	finishRestart,
	recordMembers,
	reportDenied,
	acknowledgeHandover,
	driveControlPlane,
	issueClientSecret,
	renewClientCertificate,
	updateAgents,
}

var denial = because(ReasonPermissionDenied, "etcd has authentication enabled, and the manager's user lacks the role root, "+
	"so the cluster cannot be repaired, changed, backed up or restored. As etcd's root user, run: "+
	"etcdctl user add cluster-api-provider-etcd --no-password; etcdctl user grant-role cluster-api-provider-etcd root")

func reportDenied(*cluster) []Step { return []Step{{Action: Blocked, Notice: denial}} }
