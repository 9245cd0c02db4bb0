// Package readable keeps one object that the Go types cannot decode from failing a whole list or watch.
//
// An API server stores values that they refuse, such as a date-time in lower case. The transport takes such a value
// out of the reply, and marks the object. Whoever acts on an object asks Fault first. What is stored stays as it is:
// a merge patch has only what its writer changed, and a write of status ignores the spec and the mark.
package readable

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"

	bootstrapv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
)

// faultAnnotation exists only in memory. One that is stored is not believed.
const faultAnnotation = "etcdcluster.cluster.x-k8s.io/unreadable"

// Fault names the first field that was taken out of an object, and the remedy. It is empty if there is none.
//
// The status of our own kinds has no faults. It may be lost at any time, as in a move, and is written anew.
func Fault(object metav1.Object) string {
	return object.GetAnnotations()[faultAnnotation]
}

// typeOf is nil unless the document is of a kind in the scheme. It reads only as far as it must.
func typeOf(document []byte, scheme *runtime.Scheme) reflect.Type {
	decoder := json.NewDecoder(bytes.NewReader(document))
	if start, _ := decoder.Token(); start != json.Delim('{') {
		return nil
	}
	var apiVersion, kind string
	for decoder.More() && (apiVersion == "" || kind == "") {
		key, err := decoder.Token()
		switch {
		case err != nil:
		case key == "apiVersion":
			err = decoder.Decode(&apiVersion)
		case key == "kind":
			err = decoder.Decode(&kind)
		default:
			err = decoder.Decode(new(json.RawMessage))
		}
		if err != nil {
			return nil
		}
	}
	return scheme.AllKnownTypes()[schema.FromAPIVersionAndKind(apiVersion, kind)]
}

// mend returns an object or a list of type t in a form that decodes.
func mend(document []byte, t reflect.Type) []byte {
	if !bytes.Contains(document, []byte(faultAnnotation)) && surelyDecodes(document, t) {
		return document
	}
	itemsField, isList := t.FieldByName("Items")
	if !isList {
		return mendObject(document, t)
	}
	var list map[string]json.RawMessage
	var items []json.RawMessage
	if kjson.Unmarshal(document, &list) != nil || kjson.Unmarshal(list["items"], &items) != nil {
		return document
	}
	for i, item := range items {
		items[i] = mend(item, itemsField.Type.Elem())
	}
	list["items"] = encode(items)
	return encode(list)
}

func mendObject(document []byte, t reflect.Type) []byte {
	mended, faults := prune(document, t, nil)
	if mended == nil {
		return document // it is no object at all, which the client reports
	}
	var first string
	for _, f := range faults {
		if first == "" && (!isOurs(t) || !strings.HasPrefix(f.field, "status")) {
			first = f.field + " cannot be read: " + f.remedy
		}
	}
	if first == "" && !bytes.Contains(mended, []byte(faultAnnotation)) {
		return mended
	}
	return annotate(mended, first)
}

func isOurs(t reflect.Type) bool {
	return t.PkgPath() == reflect.TypeFor[etcdv1.EtcdadmCluster]().PkgPath() || t == reflect.TypeFor[bootstrapv1.EtcdadmConfig]()
}

// annotate sets the mark, or removes it if fault is empty.
func annotate(document []byte, fault string) []byte {
	var object map[string]json.RawMessage
	var metadata metav1.ObjectMeta
	if kjson.Unmarshal(document, &object) != nil || kjson.Unmarshal(object["metadata"], &metadata) != nil {
		return document
	}
	delete(metadata.Annotations, faultAnnotation)
	if fault != "" {
		metav1.SetMetaDataAnnotation(&metadata, faultAnnotation, fault)
	}
	object["metadata"] = encode(metadata)
	return encode(object)
}

type encodable interface {
	map[string]json.RawMessage | []json.RawMessage | metav1.ObjectMeta
}

// encode cannot fail, as it is given only what was just decoded.
func encode[T encodable](value T) []byte {
	text, _ := json.Marshal(value)
	return text
}
