# A stand-in for an installation of etcdadm-controller and its bootstrap provider, from the time when v1alpha3 was
# the stored version. The test fills in its own webhook server.
apiVersion: v1
kind: Namespace
metadata: {name: etcdadm-controller-system}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: etcdadm-controller-controller-manager, namespace: etcdadm-controller-system}
spec:
  selector: {matchLabels: {app: predecessor}}
  template:
    metadata: {labels: {app: predecessor}}
    spec: {containers: [{name: manager, image: lab.invalid/manager}]}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: etcdadmclusters.etcdcluster.cluster.x-k8s.io
  labels: {cluster.x-k8s.io/v1beta1: v1alpha3_v1beta1}
  annotations: {cert-manager.io/inject-ca-from: etcdadm-controller-system/serving-cert}
spec:
  group: etcdcluster.cluster.x-k8s.io
  scope: Namespaced
  names: {kind: EtcdadmCluster, plural: etcdadmclusters}
  conversion:
    strategy: Webhook
    webhook: {conversionReviewVersions: [v1], clientConfig: {url: "${URL}/convert", caBundle: "${CA}"}}
  versions:
  - name: v1alpha3
    served: true
    storage: true
    subresources: {status: {}}
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
  - name: v1beta1
    served: true
    storage: false
    subresources: {status: {}}
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: etcdadm-controller-mutating-webhook-configuration}
webhooks:
- name: etcdadmclusters.etcdcluster.cluster.x-k8s.io
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {url: "${URL}/admit", caBundle: "${CA}"}
  rules: [{apiGroups: [etcdcluster.cluster.x-k8s.io], apiVersions: [v1beta1], resources: [etcdadmclusters], operations: [CREATE, UPDATE]}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: etcdadm-controller-validating-webhook-configuration}
webhooks:
- name: etcdadmclusters.etcdcluster.cluster.x-k8s.io
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {url: "${URL}/admit", caBundle: "${CA}"}
  rules: [{apiGroups: [etcdcluster.cluster.x-k8s.io], apiVersions: [v1beta1], resources: [etcdadmclusters], operations: [CREATE, UPDATE]}]
---
apiVersion: v1
kind: Namespace
metadata: {name: etcdadm-bootstrap-provider-system}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: etcdadm-bootstrap-provider-controller-manager, namespace: etcdadm-bootstrap-provider-system}
spec:
  selector: {matchLabels: {app: predecessor}}
  template:
    metadata: {labels: {app: predecessor}}
    spec: {containers: [{name: manager, image: lab.invalid/manager}]}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: etcdadmconfigs.bootstrap.cluster.x-k8s.io
  labels: {cluster.x-k8s.io/v1beta1: v1alpha3_v1beta1}
  annotations: {cert-manager.io/inject-ca-from: etcdadm-bootstrap-provider-system/serving-cert}
spec:
  group: bootstrap.cluster.x-k8s.io
  scope: Namespaced
  names: {kind: EtcdadmConfig, plural: etcdadmconfigs}
  conversion:
    strategy: Webhook
    webhook: {conversionReviewVersions: [v1], clientConfig: {url: "${URL}/convert", caBundle: "${CA}"}}
  versions:
  - name: v1alpha3
    served: true
    storage: true
    subresources: {status: {}}
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
  - name: v1beta1
    served: true
    storage: false
    subresources: {status: {}}
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: etcdadm-bootstrap-provider-mutating-webhook-configuration}
webhooks:
- name: etcdadmconfigs.bootstrap.cluster.x-k8s.io
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {url: "${URL}/admit", caBundle: "${CA}"}
  rules: [{apiGroups: [bootstrap.cluster.x-k8s.io], apiVersions: [v1beta1], resources: [etcdadmconfigs], operations: [CREATE, UPDATE]}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: etcdadm-bootstrap-provider-validating-webhook-configuration}
webhooks:
- name: etcdadmconfigs.bootstrap.cluster.x-k8s.io
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {url: "${URL}/admit", caBundle: "${CA}"}
  rules: [{apiGroups: [bootstrap.cluster.x-k8s.io], apiVersions: [v1beta1], resources: [etcdadmconfigs], operations: [CREATE, UPDATE]}]
