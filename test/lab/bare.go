package lab

import "context"

// StopControllers leaves only etcd, the API server and the hosts running, for good. Managers may be started afterwards.
func (l *Lab) StopControllers(ctx context.Context) error {
	stop := l.stopProvider
	l.stopProvider = nil
	if err := stop(); err != nil {
		return err
	}
	return l.Plane.StopControllers(ctx)
}
