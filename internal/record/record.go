// Package record turns the planner's Record into the text that is stored, and back.
package record

import (
	"encoding/json"
	"reflect"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// Decode passes over the fields that this release does not know.
func Decode(text string) (plan.Record, error) {
	var r record
	if err := json.Unmarshal([]byte(text), &r); err != nil {
		return plan.Record{}, errors.Wrap(err, "decoding the record")
	}
	return r.toPlan(), nil
}

// Encode returns the text that replaces stored, which is empty if there is no record yet.
//
// What a later release has added to stored is kept, so that a manager that is rolled back and forward again loses
// nothing. A field of a part, such as the restore, goes when that part ends or comes to be about something else.
func Encode(next plan.Record, stored string) (string, error) {
	var before record
	if stored != "" {
		if err := json.Unmarshal([]byte(stored), &before); err != nil {
			return "", errors.Wrap(err, "decoding the record that is to be replaced")
		}
	}
	after, err := recordOf(next)
	if err != nil {
		return "", err
	}
	text, _, err := encodeObject(reflect.ValueOf(after), reflect.ValueOf(before), json.RawMessage(stored))
	return string(text), errors.Wrap(err, "encoding the record")
}
