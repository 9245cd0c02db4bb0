// Package objects reads Kubernetes objects as an API server stores them in etcd.
package objects

import (
	"cmp"
	"strings"
)

// Key names an object.
type Key struct {
	// Group is empty for a kind that is stored without one, as nearly all built-in ones are.
	Group     string `json:"group,omitempty"`
	Resource  string `json:"resource"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// storedAs has the folders whose names are not their resources'. One without a resource holds no objects of the API.
var storedAs = map[string]string{
	"minions/": "nodes/", "controllers/": "replicationcontrollers/", "ingress/": "ingresses/",
	"services/specs/": "services/", "services/endpoints/": "endpoints/",
	"masterleases/": "", "peerserverleases/": "", "ranges/": "",
}

// ParseKey takes the API server's --etcd-prefix.
func ParseKey(prefix string, stored []byte) (k Key, isObject bool) {
	path, inside := strings.CutPrefix(string(stored), strings.TrimSuffix("/"+strings.TrimPrefix(prefix, "/"), "/")+"/")
	for folder, resource := range storedAs {
		if rest, found := strings.CutPrefix(path, folder); found {
			path, inside = resource+rest, inside && resource != ""
			break
		}
	}
	parts := strings.Split(path, "/")
	if strings.Contains(parts[0], ".") {
		k.Group, parts = parts[0], parts[1:]
	}
	switch len(parts) {
	case 2:
		k.Resource, k.Name = parts[0], parts[1]
	case 3:
		k.Resource, k.Namespace, k.Name = parts[0], parts[1], parts[2]
	}
	return k, inside && k.Name != ""
}

// Type is the resource, with its group if it has one.
func (k Key) Type() string { return strings.TrimSuffix(k.Resource+"."+k.Group, ".") }

// String is what selects the object in its namespace.
func (k Key) String() string { return k.Type() + "/" + k.Name }

// Full has the namespace too.
func (k Key) Full() string {
	if k.Namespace == "" {
		return k.String()
	}
	return k.String() + " in " + k.Namespace
}

// Is tells a built-in resource from a custom one of the same name.
func (k Key) Is(resource string) bool { return k.Group == "" && k.Resource == resource }

// Compare sorts by namespace, type and name.
func (k Key) Compare(o Key) int {
	return cmp.Or(cmp.Compare(k.Namespace, o.Namespace), cmp.Compare(k.Resource, o.Resource), cmp.Compare(k.Group, o.Group), cmp.Compare(k.Name, o.Name))
}

// NamespaceKey names a Namespace.
func NamespaceKey(name string) Key { return Key{Resource: "namespaces", Name: name} }

// DefinitionKey names the CustomResourceDefinition that the object would have.
func (k Key) DefinitionKey() Key {
	return Key{Group: "apiextensions.k8s.io", Resource: "customresourcedefinitions", Name: k.Type()}
}
