package controllers

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func TestARoundEndsInTimeForARenewal(t *testing.T) {
	r, state := &Reconciler{ProbeInterval: 10 * time.Minute}, &clusterState{}
	state.rested = true
	for renewBefore, want := range map[time.Duration]time.Duration{20 * time.Second: restingPoll, 4 * time.Minute: time.Minute, 24 * time.Hour: r.ProbeInterval} {
		NewWithT(t).Expect(r.rest(state, renewBefore)).To(Equal(want))
	}
}
