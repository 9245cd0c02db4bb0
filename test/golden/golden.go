// Package golden compares what today's code writes with files that the last release wrote. See docs/testing.md.
package golden

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/pkg/errors"
)

// Kept returns an error that names each value of the released JSON which today's lacks or has changed. Today's may have more keys.
func Kept(released, today []byte) error {
	var before, after any
	for text, value := range map[*bytes.Reader]*any{bytes.NewReader(released): &before, bytes.NewReader(today): &after} {
		decoder := json.NewDecoder(text)
		decoder.UseNumber()
		if err := decoder.Decode(value); err != nil {
			return errors.WithStack(err)
		}
	}
	if changes := compare("", before, after); len(changes) > 0 {
		return errors.Errorf("the release's format is not kept: %q", changes)
	}
	return nil
}

func compare(path string, before, after any) (changes []string) {
	switch before := before.(type) {
	case map[string]any:
		if after, is := after.(map[string]any); is {
			for _, key := range slices.Sorted(maps.Keys(before)) {
				changes = append(changes, compare(path+"."+key, before[key], after[key])...)
			}
			return changes
		}
	case []any:
		if after, is := after.([]any); is && len(after) == len(before) {
			for i := range before {
				changes = append(changes, compare(fmt.Sprintf("%s[%d]", path, i), before[i], after[i])...)
			}
			return changes
		}
	default:
		if before == after {
			return nil
		}
	}
	return []string{fmt.Sprintf("%s was %v, and is %v", path, before, after)}
}
