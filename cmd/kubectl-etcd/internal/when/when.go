// Package when reads a moment as people type it.
package when

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/pkg/errors"
)

// Examples are for help texts.
const Examples = `2027-01-05T09:30:00Z, "2027-01-05 09:30", 09:30, "yesterday 17:00" or "10m ago"`

var (
	agoPattern  = regexp.MustCompile(`^(?:-(.+)|(.+?) ?ago)$`)
	partPattern = regexp.MustCompile(`^(\d{1,9}(?:\.\d+)?|an? ) ?([a-z]+),? ?`)
	// clockPattern has a day, a time of day and a zone, each of which may be missing.
	clockPattern = regexp.MustCompile(`^(\d{4}-\d\d-\d\d|today|yesterday)?[t ]?(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?)? ?(z|utc|gmt|[+-]\d\d(?::?\d\d)?)?(?: [a-z]{3,5})?$`)

	units = map[time.Duration][]string{
		time.Second:        {"s", "sec", "secs", "second", "seconds"},
		time.Minute:        {"m", "min", "mins", "minute", "minutes"},
		time.Hour:          {"h", "hr", "hrs", "hour", "hours"},
		24 * time.Hour:     {"d", "day", "days"},
		7 * 24 * time.Hour: {"w", "week", "weeks"},
	}
)

// Parse reads a time without a zone in that of now. It refuses one that a change of summer time makes ambiguous.
func Parse(text string, now time.Time) (time.Time, error) {
	plain := strings.ToLower(strings.Join(strings.Fields(text), " "))
	if match := agoPattern.FindStringSubmatch(plain); match != nil {
		if span, valid := parseSpan(match[1] + match[2]); valid {
			return now.Add(-span), nil
		}
	}
	match := clockPattern.FindStringSubmatch(plain)
	if match == nil || match[2] == "" && (match[1] == "" || strings.ContainsAny(match[3], "+-")) {
		return time.Time{}, errors.Errorf("%q is not a time: write it as %s", text, Examples)
	}
	// A zone's name may only follow its offset, as Go prints it. Alone, most name several zones.
	if day, clock, zone := match[1], match[2], match[3]; zone != "" || strings.HasSuffix(plain, clock) && (clock != "" || plain == day) {
		at, err := parseClock(day, clock, zone, now)
		return at, errors.WithMessagef(err, "%q", text)
	}
	return time.Time{}, errors.Errorf("%q names a zone, or has AM or PM: use 24 hours, and an offset such as +01:00, or UTC", text)
}

func parseSpan(text string) (span time.Duration, valid bool) {
	const longest = 100 * 365 * 24 * time.Hour
	for text != "" {
		part := partPattern.FindStringSubmatch(text)
		if part == nil {
			return 0, false
		}
		count, err := strconv.ParseFloat(part[1], 64)
		if err != nil {
			count = 1 // "an hour"
		}
		length := float64(unitOf(part[2])) * count
		if unitOf(part[2]) == 0 || length > float64(longest-span) {
			return 0, false
		}
		span, text = span+time.Duration(length), text[len(part[0]):]
	}
	return span, true
}

func unitOf(word string) time.Duration {
	for unit, words := range units {
		for _, known := range words {
			if word == known {
				return unit
			}
		}
	}
	return 0
}

func parseClock(day, clock, zone string, now time.Time) (time.Time, error) {
	location, err := parseZone(zone, now.Location())
	if err != nil {
		return time.Time{}, err
	}
	switch now = now.In(location); day {
	case "", "today":
		day = now.Format(time.DateOnly)
	case "yesterday":
		day = now.AddDate(0, 0, -1).Format(time.DateOnly)
	}
	switch strings.Count(clock, ":") {
	case 0:
		clock = "00:00:00"
	case 1:
		clock += ":00"
	}
	wall, err := time.Parse(time.DateTime, day+" "+clock)
	if err != nil {
		return time.Time{}, errors.New("there is no such day or time of day")
	}
	return inZone(wall, location)
}

func parseZone(zone string, local *time.Location) (*time.Location, error) {
	switch zone {
	case "":
		return local, nil
	case "z", "utc", "gmt":
		return time.UTC, nil
	}
	offset, err := time.Parse("-0700", (strings.ReplaceAll(zone, ":", "") + "00")[:len("-0700")])
	if err != nil {
		return nil, errors.New("there is no such offset")
	}
	_, seconds := offset.Zone()
	return time.FixedZone("", seconds), nil
}

// inZone takes what the clock on the wall showed, as if in UTC.
func inZone(wall time.Time, location *time.Location) (time.Time, error) {
	var found []time.Time
	for _, around := range []time.Duration{-24 * time.Hour, 24 * time.Hour} {
		_, offset := wall.Add(around).In(location).Zone()
		at := wall.Add(-time.Duration(offset) * time.Second)
		if _, actual := at.In(location).Zone(); actual == offset && (len(found) == 0 || !found[0].Equal(at)) {
			found = append(found, at)
		}
	}
	if len(found) != 1 {
		return time.Time{}, errors.New("summer time began or ended then, so your clock showed that twice or never: add an offset such as +01:00, or UTC")
	}
	return found[0], nil
}
