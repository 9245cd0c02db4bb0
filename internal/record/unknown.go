package record

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
)

// In these functions after is the value to write, before is the one that was read, and stored is the text of before.
// They also tell whether they have kept any unknown field.

// encodeObject writes the known fields as encoding/json does, and then the unknown ones, sorted.
func encodeObject(after, before reflect.Value, stored json.RawMessage) (text json.RawMessage, kept bool, err error) {
	if text, err = json.Marshal(after.Interface()); err != nil || len(stored) == 0 {
		return text, false, err
	}
	var known, unknown map[string]json.RawMessage
	if err := json.Unmarshal(text, &known); err != nil {
		return nil, false, err
	}
	if err := json.Unmarshal(stored, &unknown); err != nil {
		return nil, false, err
	}

	var members [][]byte
	for i := range after.NumField() {
		key, _, _ := strings.Cut(after.Type().Field(i).Tag.Get("json"), ",")
		value, keptBelow, err := encodeField(after.Field(i), before.Field(i), take(unknown, key))
		if err != nil {
			return nil, false, err
		}
		if keptBelow {
			known[key], kept = value, true
		}
		if known[key] != nil {
			members = append(members, slices.Concat([]byte(`"`+key+`":`), known[key]))
		}
	}
	if len(unknown) > 0 {
		object, err := json.Marshal(unknown)
		if err != nil {
			return nil, false, err
		}
		members, kept = append(members, object[1:len(object)-1]), true
	}
	return slices.Concat([]byte("{"), bytes.Join(members, []byte(",")), []byte("}")), kept, nil
}

// take removes every spelling of a key. encoding/json ignores case, so one that stayed would override the new value.
func take(object map[string]json.RawMessage, key string) json.RawMessage {
	value := object[key]
	maps.DeleteFunc(object, func(other string, _ json.RawMessage) bool { return strings.EqualFold(other, key) })
	return value
}

// encodeField has a text only if it has kept something.
func encodeField(after, before reflect.Value, stored json.RawMessage) (text json.RawMessage, kept bool, err error) {
	switch t := after.Type(); {
	case len(stored) == 0:
	case isPart(t) && sameSubject(after, before):
		return encodeObject(after, before, stored)
	case t.Kind() == reflect.Slice && isPart(t.Elem()):
		return encodeList(after, before, stored)
	}
	return nil, false, nil
}

// encodeList finds each item's predecessor by its identity, since items come and go.
func encodeList(after, before reflect.Value, stored json.RawMessage) (text json.RawMessage, kept bool, err error) {
	var storedItems []json.RawMessage
	if err := json.Unmarshal(stored, &storedItems); err != nil {
		return nil, false, err
	}
	items := make([]json.RawMessage, after.Len())
	for i := range items {
		item := after.Index(i)
		predecessor, storedItem := item, json.RawMessage(nil)
		for j := range min(before.Len(), len(storedItems)) {
			if storedItems[j] != nil && sameSubject(item, before.Index(j)) {
				predecessor, storedItem, storedItems[j] = before.Index(j), storedItems[j], nil
				break
			}
		}
		var keptBelow bool
		if items[i], keptBelow, err = encodeObject(item, predecessor, storedItem); err != nil {
			return nil, false, err
		}
		kept = kept || keptBelow
	}
	text, err = json.Marshal(items)
	return text, kept, err
}

// isPart is true of the format's own structs. The keys of a map are data, so none of them is unknown.
func isPart(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t != reflect.TypeFor[time.Time]()
}

// sameSubject compares the fields with the tag identity, or all if none has it.
func sameSubject(after, before reflect.Value) bool {
	hasIdentity := false
	for i := range after.NumField() {
		if after.Type().Field(i).Tag.Get("identity") == "" {
			continue
		}
		if !storedAlike(after.Field(i), before.Field(i)) {
			return false
		}
		hasIdentity = true
	}
	return hasIdentity || storedAlike(after, before)
}

// storedAlike ignores what storing loses, such as a time's monotonic reading.
func storedAlike(a, b reflect.Value) bool {
	textA, errA := json.Marshal(a.Interface())
	textB, errB := json.Marshal(b.Interface())
	return errA == nil && errB == nil && bytes.Equal(textA, textB)
}
