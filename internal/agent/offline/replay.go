package offline

import "context"

// Replay makes the database of a stopped member hold every entry that its log records as committed. etcd writes the
// database in batches, so after a kill or a power loss the log can be ahead.
//
// If it is, etcd runs on the data as after any restart, but isolated in the scratch directory.
func Replay(ctx context.Context, etcd, dataDir, scratch string) error {
	target, err := committed(dataDir)
	if err != nil {
		return err
	}
	whole := func() bool {
		found, err := Inspect(DatabasePath(dataDir))
		return err == nil && found.applied >= target
	}
	if whole() {
		return nil
	}
	err = isolated{etcd: etcd, dataDir: dataDir, scratch: scratch, launch: run}.runUntil(ctx, func(ctx context.Context, s sockets) bool {
		return s.metric(ctx, "etcd_server_proposals_applied_total") >= target
	})
	if err != nil && whole() {
		return nil
	}
	return err
}
