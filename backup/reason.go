package backup

// Reasons of an EtcdadmCluster's BackupHealthy condition.
const (
	reasonHealthy         = "BackupHealthy"
	reasonNotConfigured   = "BackupNotConfigured"
	reasonScheduleInvalid = "ScheduleInvalid"
	reasonNoSnapshotYet   = "NoSnapshotYet"
	reasonOverdue         = "SnapshotOverdue"
)

// Reasons of an EtcdSnapshot's Complete condition. BackupHealthy repeats the last four.
const (
	reasonWaiting         = "SnapshotWaiting"
	reasonRunning         = "SnapshotRunning"
	reasonStored          = "SnapshotStored"
	reasonFailed          = "SnapshotFailed"
	reasonRetentionFailed = "RetentionFailed"
	reasonDisputed        = "SnapshotDisputed"
	reasonGone            = "SnapshotGone"
)

// reasonSigningKeyCreated is that of an event.
const reasonSigningKeyCreated = "SigningKeyCreated"
