// Command compatibility fails if a checkout breaks what the last release promised. Additions pass. See docs/testing.md.
package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const (
	namesFile      = "hack/compatibility/released-names.txt"
	exceptionsFile = "hack/compatibility/exceptions.yaml"
)

func main() {
	release := flag.String("release", "", "The source of the last release. Without it only the names are compared.")
	namesOf := flag.String("names-of", "", "Print the names of this checkout, whose programs are built, and compare nothing.")
	flag.Parse()
	var err error
	if *namesOf != "" {
		var names []string
		names, err = namesIn(*namesOf)
		fmt.Println(strings.Join(names, "\n"))
	} else {
		err = check(*release, ".")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func check(release, today string) error {
	breaks, err := compareNames(filepath.Join(today, namesFile), today)
	if err != nil {
		return err
	}
	exceptions, err := readExceptions(filepath.Join(today, exceptionsFile))
	if err != nil {
		return err
	}
	if release != "" {
		for _, compare := range []func(release, today string) ([]string, error){compareGoAPI, compareCRDs} {
			more, err := compare(release, today)
			if err != nil {
				return err
			}
			breaks = append(breaks, more...)
		}
		if idle := exceptions.unused(breaks); len(idle) > 0 {
			return fmt.Errorf("These match no change. Take them out of %s:\n  %s", exceptionsFile, strings.Join(idle, "\n  "))
		}
	}
	if breaks = exceptions.apply(breaks); len(breaks) > 0 {
		return fmt.Errorf("These changes break the last release's promises:\n  %s\nUndo them or, for a correction that breaks no user, give the reason in %s.",
			strings.Join(breaks, "\n  "), exceptionsFile)
	}
	return nil
}
