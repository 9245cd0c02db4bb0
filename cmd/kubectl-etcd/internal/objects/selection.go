package objects

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/pkg/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Selection chooses objects by their keys, so it also works for those that cannot be read. The zero value takes all.
type Selection struct {
	// Namespace, if set, leaves out other namespaces. Of what has none, it leaves that Namespace and what is given by name.
	Namespace string
	patterns  []pattern
}

// pattern has no name for all objects of a type.
type pattern struct {
	// given is the type as it was written, and spellings are what its resource may be called.
	given     string
	spellings []string
	// builtIn is true for a type that is stored without a group. Then group is empty.
	builtIn     bool
	group, name string
}

// shortNames are kubectl's. It learns them from a server, and a backup needs none.
var shortNames = map[string]string{
	"cj": "cronjobs", "cm": "configmaps", "crd": "customresourcedefinitions", "crds": "customresourcedefinitions", "csr": "certificatesigningrequests",
	"deploy": "deployments", "ds": "daemonsets", "ep": "endpoints", "ev": "events", "hpa": "horizontalpodautoscalers", "ing": "ingresses",
	"limits": "limitranges", "netpol": "networkpolicies", "no": "nodes", "ns": "namespaces", "pc": "priorityclasses", "pdb": "poddisruptionbudgets",
	"po": "pods", "pv": "persistentvolumes", "pvc": "persistentvolumeclaims", "quota": "resourcequotas", "rc": "replicationcontrollers",
	"rs": "replicasets", "sa": "serviceaccounts", "sc": "storageclasses", "sts": "statefulsets", "svc": "services",
}

var builtInResources = sync.OnceValue(func() map[string]bool {
	resources := map[string]bool{}
	for kind := range builtIn().AllKnownTypes() {
		if item, isList := strings.CutSuffix(kind.Kind, "List"); isList && storedWithoutGroup(kind.Group) {
			resources[pluralOf(item)] = true
		}
	}
	delete(resources, "")
	return resources
})

func pluralOf(kind string) string {
	plural, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Kind: kind})
	return plural.Resource
}

// Select takes arguments as kubectl get does: TYPE[,TYPE] [NAME...], or TYPE/NAME...
func Select(args []string, namespace string) (Selection, error) {
	s := Selection{Namespace: namespace}
	if !slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, "/") }) && len(args) > 0 {
		names := args[1:]
		if len(names) == 0 {
			names = []string{""}
		}
		for kind := range strings.SplitSeq(args[0], ",") {
			for _, name := range names {
				s.patterns = append(s.patterns, newPattern(kind, name))
			}
		}
		return s, nil
	}
	for _, arg := range args {
		kind, name, _ := strings.Cut(arg, "/")
		if kind == "" || name == "" || strings.Contains(name, "/") {
			return s, errors.Errorf("%q is not TYPE/NAME: write all objects that way or none, and give a namespace with --in", arg)
		}
		s.patterns = append(s.patterns, newPattern(kind, name))
	}
	return s, nil
}

var leadingVersion = regexp.MustCompile(`^v\d+((alpha|beta)\d+)?(\.|$)`)

// newPattern takes a built-in type's name for that type alone, unless it comes with another group.
func newPattern(kind, name string) pattern {
	resource, group, _ := strings.Cut(strings.ToLower(kind), ".")
	p := pattern{given: kind, name: name, group: leadingVersion.ReplaceAllString(group, "")}
	p.spellings = []string{resource, pluralOf(resource), resource + "s", resource + "es", shortNames[resource]}
	if storedWithoutGroup(p.group) && slices.ContainsFunc(p.spellings, func(s string) bool { return builtInResources()[s] }) {
		p.builtIn, p.group = true, ""
	}
	return p
}

func (p pattern) takesType(k Key) bool {
	return (p.group == k.Group || p.group == "" && !p.builtIn) && slices.Contains(p.spellings, k.Resource)
}

// TakesType is true if objects of the key's type may be selected.
func (s Selection) TakesType(k Key) bool {
	return len(s.patterns) == 0 || slices.ContainsFunc(s.patterns, func(p pattern) bool { return p.takesType(k) })
}

// Takes is true for a key that is selected.
func (s Selection) Takes(k Key) bool {
	inScope := s.Namespace == "" || k.Namespace == s.Namespace || k == NamespaceKey(s.Namespace)
	return s.Names(k) || inScope && !s.ByName() && s.TakesType(k)
}

// Names is true for a key that is selected by its name.
func (s Selection) Names(k Key) bool {
	inScope := cmp.Or(k.Namespace, s.Namespace) == cmp.Or(s.Namespace, k.Namespace)
	return inScope && slices.ContainsFunc(s.patterns, func(p pattern) bool { return p.name == k.Name && p.takesType(k) })
}

// ByName is true if objects were given by name.
func (s Selection) ByName() bool { return len(s.patterns) > 0 && s.patterns[0].name != "" }

// Everything is true if nothing was given.
func (s Selection) Everything() bool { return s.Namespace == "" && len(s.patterns) == 0 }

// Unmatched returns what was given by name, and is not among the keys.
func (s Selection) Unmatched(keys []Key) (names []string) {
	for _, p := range s.patterns {
		if p.name != "" && !slices.ContainsFunc(keys, func(k Key) bool { return k.Name == p.name && p.takesType(k) }) {
			names = append(names, p.given+"/"+p.name)
		}
	}
	return names
}

// CheckTypes takes a key of each type that there are objects of. It fails for a type that is none of those and not
// built in, and for one that is several.
func (s Selection) CheckTypes(types []Key) error {
	for _, p := range s.patterns {
		var matches []string
		for _, k := range types {
			if p.takesType(k) {
				matches = append(matches, k.Type())
			}
		}
		if slices.Sort(matches); len(matches) > 1 {
			return errors.Errorf("%q may be %s: write it with its group", p.given, strings.Join(matches, " or "))
		} else if len(matches) == 0 && !p.builtIn && p.name == "" {
			return errors.Errorf("%q is no built-in type, and there is no object of it: check its spelling, and use no short name of a custom resource", p.given)
		}
	}
	return nil
}
