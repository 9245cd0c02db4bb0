package v1beta1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// GetConditions implements Cluster API's conditions.Getter.
func (c *EtcdadmCluster) GetConditions() []metav1.Condition { return c.Status.Conditions }

// SetConditions implements Cluster API's conditions.Setter.
func (c *EtcdadmCluster) SetConditions(conditions []metav1.Condition) {
	c.Status.Conditions = conditions
}

// GetConditions implements Cluster API's conditions.Getter.
func (m *EtcdMember) GetConditions() []metav1.Condition { return m.Status.Conditions }

// SetConditions implements Cluster API's conditions.Setter.
func (m *EtcdMember) SetConditions(conditions []metav1.Condition) { m.Status.Conditions = conditions }

// GetConditions implements Cluster API's conditions.Getter.
func (s *EtcdSnapshot) GetConditions() []metav1.Condition { return s.Status.Conditions }

// SetConditions implements Cluster API's conditions.Setter.
func (s *EtcdSnapshot) SetConditions(conditions []metav1.Condition) { s.Status.Conditions = conditions }

// GetConditions implements Cluster API's conditions.Getter.
func (r *EtcdRestore) GetConditions() []metav1.Condition { return r.Status.Conditions }

// SetConditions implements Cluster API's conditions.Setter.
func (r *EtcdRestore) SetConditions(conditions []metav1.Condition) { r.Status.Conditions = conditions }
