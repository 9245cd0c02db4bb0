package backup

import (
	"cmp"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // The manager's image has no zone files.

	"github.com/pkg/errors"
	"github.com/robfig/cron/v3"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
)

// schedule is a cron line in its zone. The moments that it names are its slots.
type schedule struct{ cron.Schedule }

// everyDateFrom is a moment from which the five years that the library looks ahead take in every date.
var everyDateFrom = time.Date(2024, time.January, 1, 0, 0, 0, 0, time.UTC)

func parseZone(spec *etcdv1.Backup) (*time.Location, error) {
	zone, err := time.LoadLocation(cmp.Or(spec.TimeZone, "UTC"))
	if err != nil || zone == time.Local {
		return nil, errors.Errorf("spec.backup.timeZone: %q is not a time zone. Use an IANA name with its capitals, such as Europe/Oslo", spec.TimeZone)
	}
	return zone, nil
}

func parseSchedule(spec *etcdv1.Backup) (schedule, error) {
	return parseCron(spec, "spec.backup.schedule", spec.Schedule)
}

// parseCron reads the text of a field in the spec's zone.
func parseCron(spec *etcdv1.Backup, field, text string) (schedule, error) {
	zone, err := parseZone(spec)
	if err != nil {
		return schedule{}, err
	}
	const remedy = `Write minute, hour, day, month and weekday, such as "0 * * * *", or @hourly, @daily, @weekly or @monthly`
	line := strings.TrimSpace(text)
	// The library would also take a zone of its own here, and intervals that have no fixed slots.
	if strings.Contains(line, "=") || strings.HasPrefix(line, "@") && !slices.Contains([]string{"@hourly", "@daily", "@weekly", "@monthly"}, line) {
		return schedule{}, errors.Errorf("%s: %q is not a cron line. %s", field, text, remedy)
	}
	parsed, err := cron.ParseStandard("CRON_TZ=" + zone.String() + " " + line)
	if err != nil {
		return schedule{}, errors.Errorf("%s: %q is not a cron line (%s). %s", field, text, err, remedy)
	}
	if parsed.Next(everyDateFrom).IsZero() {
		return schedule{}, errors.Errorf("%s: %q names a day that never comes. %s", field, text, remedy)
	}
	return schedule{parsed}, nil
}

// latest returns the last slot that is after since and not after now, or zero. Its cost does not grow with the number missed.
func (s schedule) latest(since, now time.Time) (slot time.Time) {
	for span := time.Minute; ; span *= 2 {
		from := later(since, now.Add(-span))
		for next := s.Next(from); !next.IsZero() && !next.After(now); next = s.Next(next) {
			slot = next
		}
		if !slot.IsZero() || from.Equal(since) || span > 10*365*24*time.Hour {
			return slot
		}
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
