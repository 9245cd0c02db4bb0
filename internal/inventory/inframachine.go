package inventory

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
)

// readInfraMachine returns nil unless the InfraMachine may say more than the Machine does.
func (r Reader) readInfraMachine(ctx context.Context, m *clusterv1.Machine) *unstructured.Unstructured {
	provisioned := len(m.Status.Addresses) > 0 && conditions.IsTrue(m, clusterv1.MachineInfrastructureReadyCondition)
	if provisioned || !m.DeletionTimestamp.IsZero() || PinOf(m) != "" || TakenOver(m) {
		return nil
	}
	ref := m.Spec.InfrastructureRef
	infra, err := r.GetForeign(ctx, schema.GroupVersionKind{Group: ref.APIGroup, Kind: ref.Kind}, m.Namespace, ref.Name)
	if err != nil {
		return nil // the Machine's own conditions say what is wrong with its InfraMachine
	}
	return infra
}

// AddressesOf falls back on the InfraMachine: Cluster API copies addresses late, and for some providers
// never without a Node.
func (o *Objects) AddressesOf(m *clusterv1.Machine) clusterv1.MachineAddresses {
	infra := o.infraMachines[m.Name]
	if len(m.Status.Addresses) > 0 || infra == nil {
		return m.Status.Addresses
	}
	return infraAddresses(infra)
}

func infraAddresses(infra *unstructured.Unstructured) clusterv1.MachineAddresses {
	entries, _, _ := unstructured.NestedSlice(infra.Object, "status", "addresses")
	var addresses clusterv1.MachineAddresses
	for _, entry := range entries {
		fields, _ := entry.(map[string]any)
		kind, _ := fields["type"].(string)
		address, _ := fields["address"].(string)
		addresses = append(addresses, clusterv1.MachineAddress{Type: clusterv1.MachineAddressType(kind), Address: address})
	}
	return addresses
}

// hasHost is true once the provider has made one.
func hasHost(infra *unstructured.Unstructured) bool {
	providerID, _, _ := unstructured.NestedString(infra.Object, "spec", "providerID")
	addresses, _, _ := unstructured.NestedSlice(infra.Object, "status", "addresses")
	return providerID != "" || len(addresses) > 0
}
