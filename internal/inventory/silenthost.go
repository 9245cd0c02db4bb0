package inventory

import (
	"fmt"
	"strings"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	bootstrapv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// SilentHost says why nothing is known of a Machine's host.
func (o *Objects) SilentHost(m *clusterv1.Machine, reports ProviderReports) plan.Host {
	switch at := o.addressesTried(m); {
	case TakenOver(m):
		return plan.Host{Detail: "It was taken over, and has no agent"}
	case at == "":
		return o.hostWithoutAddress(m, reports)
	default:
		return reports.silentHost(m, fmt.Sprintf("Port %d of %s does not answer; if that lasts, check the firewall and spec.network", agent.Port, at), "")
	}
}

// RefusingHost is SilentHost for one that refuses connections to the agent's port.
func (o *Objects) RefusingHost(m *clusterv1.Machine, reports ProviderReports) plan.Host {
	detail := fmt.Sprintf("Nothing listens on port %d of %s yet", agent.Port, o.addressesTried(m))
	return reports.silentHost(m, detail, "; if that lasts, read the host's cloud-init log")
}

func (o *Objects) addressesTried(m *clusterv1.Machine) string {
	var addresses []string
	for _, target := range o.Targets(m) {
		addresses = append(addresses, target.Address)
	}
	return strings.Join(addresses, " or ")
}

func (o *Objects) hostWithoutAddress(m *clusterv1.Machine, reports ProviderReports) plan.Host {
	if given, set := m.Annotations[etcdv1.AddressAnnotation]; set {
		return plan.Host{Detail: fmt.Sprintf("Its annotation %s is %.64q. Use an IP address or a DNS name, within spec.network.addressCIDRs if that is set",
			etcdv1.AddressAnnotation, given)}
	}
	if addresses := o.AddressesOf(m); len(addresses) > 0 {
		return reports.silentHost(m, "None of its addresses fits spec.network: "+describeAddresses(addresses), "")
	}
	if config := o.ConfigOf(m); conditions.IsFalse(config, bootstrapv1.ReadyCondition) {
		return plan.Host{Detail: "It has no user data: " + conditions.GetMessage(config, bootstrapv1.ReadyCondition)}
	}
	return reports.silentHost(m, fmt.Sprintf("Its %s has no address yet", m.Spec.InfrastructureRef.Kind), "")
}

// silentHost adds what the infrastructure provider says. A message of its own takes the place of the advice.
func (reports ProviderReports) silentHost(m *clusterv1.Machine, detail, advice string) plan.Host {
	report := reports[m.Name]
	if report.message == "" {
		detail += advice
	}
	if words := report.describe(m.Spec.InfrastructureRef.Kind); words != "" {
		detail += ". " + words
	}
	return plan.Host{Detail: detail, Explained: report.message != ""}
}
