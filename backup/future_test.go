package backup

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestATimeToComeNeitherStopsTheScheduleNorHidesAFailure(t *testing.T) {
	const far = 640_000
	remembered := onSchedule("@hourly")
	remembered.Status.LastBackupTime = new(metav1.NewTime(at(far)))
	for name, snapshots := range map[string]attempts{"in an outcome": {stored(1), stored(far)}, "in status": {stored(1)}} {
		t.Run(name, func(t *testing.T) {
			g, etcd := NewWithT(t), onSchedule("@hourly")
			if len(snapshots) == 1 {
				etcd = remembered
			}
			g.Expect(dueWorkOf(etcd, snapshots, at(2)).create).To(HaveField("Name", "prod-20260301-0200"))
			condition, last := Health(etcd, snapshots, at(2.5))
			g.Expect(condition.Reason).To(Equal(reasonOverdue))
			g.Expect(last.Time).To(BeTemporally("==", at(1)))
			condition, _ = Health(etcd, append(snapshots, failed(2)), at(2.1))
			g.Expect(condition.Reason).To(Equal(reasonFailed))
		})
	}
	_, last := Health(onSchedule("@hourly"), attempts{stored(1)}, at(0.99))
	NewWithT(t).Expect(last).NotTo(BeNil(), "clocks may differ a little")
}
