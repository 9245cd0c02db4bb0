// Package measure holds what the benchmarks share.
package measure

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pkg/errors"
)

// RestingPoll is how often the manager probes a small fleet at rest.
const RestingPoll = 10 * time.Second

// Unit says how a figure is printed.
type Unit struct {
	Decimals int
	Suffix   string
}

// Sample holds one value for each run.
type Sample []float64

// Median needs at least one value.
func (s Sample) Median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// Show returns the median, and the range of several values.
func (s Sample) Show(u Unit) string {
	text := fmt.Sprintf("%.*f%s", u.Decimals, s.Median(), u.Suffix)
	if len(s) > 1 {
		text += fmt.Sprintf(" (%.*f-%.*f)", u.Decimals, slices.Min(s), u.Decimals, slices.Max(s))
	}
	return text
}

// Sleep returns an error if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return errors.WithStack(ctx.Err())
	}
}
