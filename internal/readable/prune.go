package readable

import (
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

type fault struct{ field, remedy string }

var (
	quantityType  = reflect.TypeFor[resource.Quantity]()
	conditionType = reflect.TypeFor[metav1.Condition]()
	// endlessQuantity takes minutes and gigabytes to parse or to compare, as 1e-2000000000 does.
	endlessQuantity = regexp.MustCompile(`[eE][-+]?0*[1-9][0-9]{3}|.{131}`)
)

// prune returns the value without the parts that type t cannot hold, or nil if it can hold none of it.
// Fields are visited in the order of their names.
func prune(value json.RawMessage, t reflect.Type, path *field.Path) (json.RawMessage, []fault) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	var items []json.RawMessage
	var fields map[string]json.RawMessage
	switch {
	case surelyDecodes(value, t), t == quantityType && !endlessQuantity.Match(value) && decodes(value, t):
		return value, nil
	case isAtomic(t):
	case t.Kind() == reflect.Slice:
		if kjson.Unmarshal(value, &items) == nil {
			return pruneItems(value, items, t.Elem(), path)
		}
	case kjson.Unmarshal(value, &fields) == nil:
		return pruneFields(value, fields, t, path)
	}
	return nil, []fault{{path.String(), remedyFor(t)}}
}

func pruneItems(whole json.RawMessage, items []json.RawMessage, t reflect.Type, path *field.Path) (json.RawMessage, []fault) {
	var faults []fault
	kept := []json.RawMessage{}
	for i, item := range items {
		item, found := prune(item, t, path.Index(i))
		if faults = append(faults, found...); item != nil {
			kept = append(kept, item)
		}
	}
	if len(faults) == 0 {
		return whole, nil
	}
	return encode(kept), faults
}

func pruneFields(whole json.RawMessage, fields map[string]json.RawMessage, t reflect.Type, path *field.Path) (json.RawMessage, []fault) {
	var faults []fault
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if fieldType := typeOfField(t, name); fieldType != nil {
			value, found := prune(fields[name], fieldType, path.Child(name))
			if fields[name], faults = value, append(faults, found...); value == nil {
				delete(fields, name)
			}
		}
	}
	if len(faults) == 0 {
		return whole, nil
	}
	return encode(fields), faults
}

// typeOfField is nil for a name that a decoder ignores.
func typeOfField(t reflect.Type, name string) reflect.Type {
	if t.Kind() == reflect.Map {
		return t.Elem()
	}
	for _, f := range reflect.VisibleFields(t) {
		tag, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if len(f.Index) > 1 && !strings.HasPrefix(t.Field(f.Index[0]).Tag.Get("json")+",", ",") {
			continue // it belongs to an embedded struct that has a name in JSON, as metadata does
		}
		if f.IsExported() && (tag != "" || !f.Anonymous) && cmp.Or(tag, f.Name) == name {
			return f.Type
		}
	}
	return nil
}

// isAtomic is true for a type that is kept or taken out as a whole. A condition without its time could not be written back.
func isAtomic(t reflect.Type) bool {
	switch {
	case t == conditionType || reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()):
		return true
	case t.Kind() == reflect.Slice:
		return t.Elem().Kind() == reflect.Uint8
	}
	return t.Kind() != reflect.Struct && t.Kind() != reflect.Map
}

func remedyFor(t reflect.Type) string {
	const aTime = "a time such as 2027-01-05T09:30:00Z, with T and Z in upper case"
	switch {
	case t == reflect.TypeFor[metav1.Time]():
		return "use " + aTime
	case t == conditionType:
		return "remove it, or set its lastTransitionTime to " + aTime
	case t == quantityType:
		return "use a quantity such as 8Gi"
	case t.Kind() == reflect.Int32:
		return "use a whole number of at most 2147483647"
	}
	return "use a value of the type that kubectl explain gives"
}

func decodes(value []byte, t reflect.Type) bool {
	return kjson.Unmarshal(value, reflect.New(t).Interface()) == nil
}

// surelyDecodes does not try a type with a quantity in it, because that might not end.
func surelyDecodes(value []byte, t reflect.Type) bool {
	return !holdsQuantity(t) && decodes(value, t)
}

// quantityHolders maps a reflect.Type to holdsQuantity's answer.
var quantityHolders sync.Map

func holdsQuantity(t reflect.Type) bool {
	holds, known := quantityHolders.Load(t)
	if !known {
		holds = leadsToQuantity(t, map[reflect.Type]bool{})
		quantityHolders.Store(t, holds)
	}
	return holds.(bool)
}

func leadsToQuantity(t reflect.Type, visited map[reflect.Type]bool) bool {
	if visited[t] {
		return false
	}
	visited[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		return leadsToQuantity(t.Elem(), visited)
	case reflect.Struct:
		return t == quantityType || slices.ContainsFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool { return leadsToQuantity(f.Type, visited) })
	}
	return false
}
