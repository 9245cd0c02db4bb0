package status

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

const maxEventNote = 1024

// Events records events on one EtcdadmCluster.
type Events struct {
	Recorder events.EventRecorder
	Objects  *inventory.Objects
}

// Record relates the event to the Machine, if there is one of that name.
func (e Events) Record(kind, action, machine string, n plan.Notice) {
	var related runtime.Object
	if m := e.Objects.Machine(machine); m != nil {
		related = m
	}
	e.Recorder.Eventf(e.Objects.Etcd, related, kind, string(n.Reason), action, "%s", shorten(n.Message, maxEventNote))
}

// Announce tells of a step that has worked. It leaves out the bookkeeping, which would drown the steps that a person looks for.
func (e Events) Announce(step plan.Step) {
	switch {
	case slices.Contains([]plan.Reason{plan.ReasonJoinFailed, plan.ReasonRollingBack, plan.ReasonRestoreFailed}, step.Reason):
		e.Record(corev1.EventTypeWarning, string(step.Action), step.Machine, step.Notice)
	case step.Reason != plan.ReasonCleaningUp && !step.Action.Traits().NoEvent:
		e.Record(corev1.EventTypeNormal, string(step.Action), step.Machine, step.Notice)
	}
}

// UnauthenticatedWarning returns what tells of a snapshot that is not authentic. It may be called after the pass has ended.
func (e Events) UnauthenticatedWarning() func(snapshot.Description) {
	recorder, subjects := e.Recorder, []runtime.Object{e.Objects.Etcd.DeepCopy()}
	if request := e.Objects.RunningRequest(); request != nil {
		subjects = append(subjects, request.DeepCopy())
	}
	return func(d snapshot.Description) {
		for _, subject := range subjects {
			recorder.Eventf(subject, nil, corev1.EventTypeWarning, string(reasonUnauthenticated), "Restore", "%s", describeTrust(d).Message)
		}
	}
}
