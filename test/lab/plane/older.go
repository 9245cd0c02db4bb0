package plane

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// DropTopologyRollout takes topology.controlPlane.rollout out of the Cluster's CRD. Cluster API lacks it before v1.13.
func DropTopologyRollout(clusters *apiextensionsv1.CustomResourceDefinition) {
	for _, version := range clusters.Spec.Versions {
		delete(version.Schema.OpenAPIV3Schema.Properties["spec"].Properties["topology"].Properties["controlPlane"].Properties, "rollout")
	}
}
