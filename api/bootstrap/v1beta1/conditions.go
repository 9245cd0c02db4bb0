package v1beta1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// GetConditions implements Cluster API's conditions.Getter.
func (c *EtcdadmConfig) GetConditions() []metav1.Condition { return c.Status.Conditions }

// SetConditions implements Cluster API's conditions.Setter.
func (c *EtcdadmConfig) SetConditions(conditions []metav1.Condition) {
	c.Status.Conditions = conditions
}
