package inventory

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/errtext"
)

// providerReport is why the infrastructure provider does not call a host ready. It is zero if it does, or says nothing.
type providerReport struct{ reason, message string }

var (
	// stepCounter is all that a Ready condition of Cluster API's older kind may say.
	stepCounter = regexp.MustCompile(`^\d+ of \d+ completed$`)
	// figures are the words that may differ each time that one fault recurs: request IDs, times, counts and ports.
	figures = regexp.MustCompile(`\S*\d\S*`)
)

func (o *Objects) providerReportOf(m *clusterv1.Machine) providerReport {
	ready := conditions.Get(m, clusterv1.MachineInfrastructureReadyCondition)
	var all []metav1.Condition
	var failure providerReport
	if infra := o.infraMachines[m.Name]; infra != nil {
		failure.reason, _, _ = unstructured.NestedString(infra.Object, "status", "failureReason")
		failure.message, _, _ = unstructured.NestedString(infra.Object, "status", "failureMessage")
		if own, err := conditions.UnstructuredGetAll(infra); err == nil { // else the Machine's condition has the error
			// Without a Ready condition here, the Machine's says only that it is not provisioned.
			all, ready = own, nil
			if i := slices.IndexFunc(own, func(c metav1.Condition) bool { return c.Type == clusterv1.ReadyCondition }); i >= 0 {
				ready = &own[i]
			}
		}
	}
	explains := func(c metav1.Condition) bool {
		return c.Status != metav1.ConditionTrue && c.Message != "" && !stepCounter.MatchString(c.Message)
	}
	switch {
	case failure.message != "":
		return failure
	case ready != nil && ready.Status == metav1.ConditionTrue:
		return providerReport{}
	case ready != nil && explains(*ready):
		return providerReport{ready.Reason, ready.Message}
	}
	// Such a summary has the reason of the condition that it stands for.
	if i := slices.IndexFunc(all, func(c metav1.Condition) bool { return explains(c) && (ready == nil || c.Reason == ready.Reason) }); i >= 0 {
		return providerReport{all[i].Reason, all[i].Message}
	}
	if ready != nil {
		return providerReport{reason: ready.Reason}
	}
	return providerReport{}
}

// ProviderReports say, by Machine, why the infrastructure provider does not call its host ready.
type ProviderReports map[string]providerReport

// ProviderReports keeps a report whose successor differs only in figures, so that a provider's retries cause no write.
func (o *Objects) ProviderReports(last ProviderReports) ProviderReports {
	reports := ProviderReports{}
	for _, m := range o.Machines {
		if IsReady(m) {
			continue
		}
		report := o.providerReportOf(m)
		if old := last[m.Name]; old.reason == report.reason && figures.ReplaceAllString(old.message, "0") == figures.ReplaceAllString(report.message, "0") {
			report = old
		}
		reports[m.Name] = report
	}
	return reports
}

// describe returns one line of bounded length, or "".
func (r providerReport) describe(kind string) string {
	// The Docker provider appends the output of a boot command that failed, which may hold a secret.
	if before, _, found := strings.Cut(r.message, "STDOUT:"); found {
		r.message = before + "See the " + kind + " for the output"
	}
	switch {
	case r == providerReport{}:
		return ""
	case r.message == "":
		return errtext.Printable(fmt.Sprintf("The %s reports %s", kind, r.reason))
	case r.reason == "" || r.reason == conditions.NoReasonReported:
		return errtext.Printable(fmt.Sprintf("The %s reports: %s", kind, r.message))
	}
	return errtext.Printable(fmt.Sprintf("The %s reports %s: %s", kind, r.reason, r.message))
}
