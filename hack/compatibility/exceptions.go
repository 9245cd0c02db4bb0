package main

import (
	"fmt"
	"os"
	"regexp"
	"slices"

	"sigs.k8s.io/yaml"
)

// exception allows the changes that its patterns match.
type exception struct {
	Reason  string           `json:"reason"`
	Changes []*regexp.Regexp `json:"changes"`
}

type exceptions []exception

func readExceptions(path string) (all exceptions, _ error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if err := yaml.UnmarshalStrict(text, &all); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for i, e := range all {
		if e.Reason == "" || len(e.Changes) == 0 || slices.Contains(e.Changes, nil) {
			return nil, fmt.Errorf("%s: give entry %d a reason and its changes", path, i+1)
		}
	}
	return all, nil
}

func (all exceptions) patterns() (patterns []*regexp.Regexp) {
	for _, e := range all {
		patterns = append(patterns, e.Changes...)
	}
	return patterns
}

// apply returns the breaks that no exception allows.
func (all exceptions) apply(breaks []string) []string {
	breaks = slices.Clone(breaks)
	for _, pattern := range all.patterns() {
		breaks = slices.DeleteFunc(breaks, pattern.MatchString)
	}
	return breaks
}

// unused are the patterns that could only hide a later break.
func (all exceptions) unused(breaks []string) (idle []string) {
	for _, pattern := range all.patterns() {
		if !slices.ContainsFunc(breaks, pattern.MatchString) {
			idle = append(idle, pattern.String())
		}
	}
	return idle
}
