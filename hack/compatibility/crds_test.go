package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const releasedCRD = `
spec:
  group: example.test
  scope: Namespaced
  names: {kind: Thing, plural: things, shortNames: [th]}
  versions:
  - name: v1
    served: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            required: [size]
            x-kubernetes-validations: [{rule: "self.size > 0", message: old}]
            properties:
              size: {type: integer, minimum: 1, maximum: 7, default: 3}
              wait: {type: integer}
              mode: {type: string, enum: [Fast, Safe]}
              name: {type: string, maxLength: 63}
              hosts: {type: array, items: {type: object, properties: {port: {type: integer}}}}
              args: {type: object, additionalProperties: {type: string}}
`

func checkoutWith(t *testing.T, crd string) string {
	checkout := t.TempDir()
	dir := filepath.Join(checkout, "config", "crd", "bases")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, "thing.yaml"), []byte(crd), 0o600); err != nil {
		t.Fatal(err)
	}
	return checkout
}

func TestOnlyWhatRefusesOrChangesAReleasedObjectIsABreak(t *testing.T) {
	for name, c := range map[string]struct{ old, new, breaks string }{
		"a new field":           {"  wait:", "  more: {type: object, required: [a], properties: {a: {type: string}}}\n              wait:", ""},
		"a wider range":         {"maximum: 7", "maximum: 9", ""},
		"a new choice":          {"Safe]", "Safe, Slow]", ""},
		"no longer required":    {"required: [size]", "required: []", ""},
		"another message":       {"message: old", "message: new", ""},
		"atomic spelled out":    {"type: array", "type: array, x-kubernetes-list-type: atomic", ""},
		"a renamed field":       {"wait:", "delay:", "spec/wait"},
		"a field of an item":    {"port:", "gate:", "port"},
		"another type":          {"wait: {type: integer", "wait: {type: string", "spec/wait"},
		"another type in a map": {"additionalProperties: {type: string", "additionalProperties: {type: integer", "spec/args"},
		"newly required":        {"[size]", "[size, wait]", "spec/wait"},
		"a lower maximum":       {"maximum: 7", "maximum: 5", "spec/size"},
		"a higher minimum":      {"minimum: 1", "minimum: 3", "spec/size"},
		"a first maximum":       {"wait: {", "wait: {maximum: 5, ", "spec/wait"},
		"a shorter text":        {"maxLength: 63", "maxLength: 20", "spec/name"},
		"a first pattern":       {"maxLength: 63", "maxLength: 63, pattern: ^a", "spec/name"},
		"a first format":        {"maxLength: 63", "maxLength: 63, format: date-time", "spec/name"},
		"a first length":        {"type: array", "type: array, maxItems: 3", "spec/hosts"},
		"a lost choice":         {"Fast, ", "", "Fast"},
		"another default":       {"default: 3", "default: 1", "size"},
		"a first default":       {"wait: {", "wait: {default: 5, ", "wait"},
		"another rule":          {"size > 0", "size > 1", "self.size > 1"},
		"a rule on an item":     {"port: {", "port: {x-kubernetes-validations: [{rule: self > 1}], ", "spec/hosts/items/port"},
		"another way to merge":  {"type: array", "type: array, x-kubernetes-list-type: set", "spec/hosts"},
		"a lost short name":     {"[th]", "[]", "name th"},
		"a lost subresource":    {"{status: {}}", "{}", "subresource status"},
		"a lost version":        {"served: true", "served: false", "no longer served"},
	} {
		t.Run(name, func(t *testing.T) {
			if !strings.Contains(releasedCRD, c.old) {
				t.Fatalf("the CRD has no %q", c.old)
			}
			breaks, err := compareCRDs(checkoutWith(t, releasedCRD), checkoutWith(t, strings.Replace(releasedCRD, c.old, c.new, 1)))
			if err != nil {
				t.Fatal(err)
			}
			if found := strings.Join(breaks, "\n"); (found == "") != (c.breaks == "") || !strings.Contains(found, c.breaks) {
				t.Errorf("found %q, and wanted a break that names %q", found, c.breaks)
			}
		})
	}
}
