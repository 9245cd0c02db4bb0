// Package forecast asks the planner again and again, in a world where every step works, to tell what a spec would cause.
// It decides nothing itself.
package forecast

import (
	"strings"
	"time"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

const (
	// maxPasses is many times what seven members take, one at a time, through a rollout and a new CA.
	maxPasses = 10000
	// slack outlasts every timer of the planner's own.
	slack = time.Hour
)

// AwaitPerson is a Step that the cluster waits at until somebody does what it says. The forecast goes on as if they had.
const AwaitPerson plan.Action = "AwaitPerson"

// Forecast is what would happen.
type Forecast struct {
	// Steps leave out the bookkeeping. Machines that are still to be made are called new-1, new-2 and so on.
	Steps []Step `json:"steps"`
	// End is Done, Blocked, or a Wait that neither time nor the hosts can end.
	End Step `json:"end"`

	// PeakMachines is the most that exist at once, without those that are let go and only wait for their provider.
	PeakMachines    int `json:"peakMachines"`
	CreatedMachines int `json:"createdMachines"`
	DeletedMachines int `json:"deletedMachines"`
	Restarts        int `json:"restarts"`
	// EndpointChanges counts new lists after the first. Under no hand-over they cause no ControlPlaneRollouts.
	EndpointChanges      int `json:"endpointChanges"`
	ControlPlaneRollouts int `json:"controlPlaneRollouts"`
}

// Step is one of the planner's steps, in its words.
type Step struct {
	Action  plan.Action `json:"action"`
	Reason  plan.Reason `json:"reason"`
	Machine string      `json:"machine,omitempty"`
	Message string      `json:"message"`
}

// Run forecasts from a View. Members that are down stay down, and all else works. It fails on an action whose effect it
// does not know, and never guesses.
func Run(view plan.View) (Forecast, error) {
	w := newWorld(view)
	for range maxPasses {
		step := w.next()
		switch {
		case step.Acts():
			w.tell(step)
			if err := w.apply(step); err != nil {
				return Forecast{}, err
			}
		case !w.hostsMoveOn() && !w.controlPlaneMovesOn() && !w.personActs(step) && !w.timePasses(step):
			w.forecast.End = w.reword(step)
			return w.forecast, nil
		}
	}
	return Forecast{}, errors.Errorf("the forecast has not ended after %d steps; the last was: %s", maxPasses, w.next().Message)
}

func (w *world) tell(step plan.Step) {
	if step.Reason != plan.ReasonCleaningUp && !step.Action.Traits().NotInForecast {
		w.forecast.Steps = append(w.forecast.Steps, w.reword(step))
	}
}

// reword takes out the hash of a list with addresses that are not known yet.
func (w *world) reword(step plan.Step) Step {
	message := step.Message
	if step.Reason == plan.ReasonHandedOver {
		message = strings.ReplaceAll(message, plan.ListHash(w.Record.Endpoints), "the published endpoints")
	}
	return Step{Action: step.Action, Reason: step.Reason, Machine: step.Machine, Message: message}
}

func (w *world) note(action plan.Action, reason plan.Reason, message string) {
	w.forecast.Steps = append(w.forecast.Steps, Step{Action: action, Reason: reason, Message: message})
}
