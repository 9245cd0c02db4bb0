package objects

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// hidingKey is new for each run, so that a mark tells two values apart and nothing else.
var hidingKey = []byte(rand.Text())

// HideSecret replaces a Secret's values, also where an annotation may repeat them. It leaves other kinds alone.
func HideSecret(object *unstructured.Unstructured) {
	if object.GroupVersionKind() != corev1.SchemeGroupVersion.WithKind("Secret") {
		return
	}
	for _, path := range [][]string{{"data"}, {"metadata", "annotations"}} {
		values, found, _ := unstructured.NestedStringMap(object.Object, path...)
		for name, text := range values {
			mark := hmac.New(sha256.New, hidingKey)
			mark.Write([]byte(name + "=" + text))
			values[name] = fmt.Sprintf("(hidden %x)", mark.Sum(nil)[:4])
		}
		if unstructured.RemoveNestedField(object.Object, path...); found {
			_ = unstructured.SetNestedStringMap(object.Object, values, path...) // The path has just been read.
		}
	}
}
