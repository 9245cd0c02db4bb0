package when

import (
	"testing"
	"time"
	_ "time/tzdata"

	. "github.com/onsi/gomega"
)

func TestParse(t *testing.T) {
	oslo, err := time.LoadLocation("Europe/Oslo")
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	now := time.Date(2027, time.January, 5, 0, 30, 0, 0, oslo)
	for text, want := range map[string]string{
		"2027-01-04T09:30:00Z":             "2027-01-04T09:30:00Z",
		"2027-01-04t09:30:00.25z":          "2027-01-04T09:30:00.25Z",
		"2027-01-04T09:30:00+05:30":        "2027-01-04T04:00:00Z",
		"2027-01-04 09:30:00 -0800 PST":    "2027-01-04T17:30:00Z",
		"2027-01-04 09:30+02":              "2027-01-04T07:30:00Z",
		" 2027-01-04\u00a0 09:30 UTC\r\n":  "2027-01-04T09:30:00Z",
		"2027-01-04T09:30":                 "2027-01-04T08:30:00Z",
		"2026-07-04 9:30":                  "2026-07-04T07:30:00Z",
		"2026-10-25 02:30 +01:00":          "2026-10-25T01:30:00Z",
		"2027-01-04":                       "2027-01-03T23:00:00Z",
		"00:10":                            "2027-01-04T23:10:00Z",
		"22:10:05Z":                        "2027-01-04T22:10:05Z",
		"yesterday 17:00":                  "2027-01-04T16:00:00Z",
		"Today 00:05":                      "2027-01-04T23:05:00Z",
		"10m ago":                          "2027-01-04T23:20:00Z",
		"-1h30m":                           "2027-01-04T22:00:00Z",
		"1.5 hours ago":                    "2027-01-04T22:00:00Z",
		"an hour ago":                      "2027-01-04T22:30:00Z",
		"2 days, 3 hours and 1 minute ago": "is not a time",
		"2 days, 3 hours ago":              "2027-01-02T20:30:00Z",
		"999999999 weeks ago":              "is not a time",
		"1 month ago":                      "is not a time",
		"2027-01-04-09:30":                 "is not a time",
		"10m":                              "is not a time",
		"":                                 "is not a time",
		"1799100000":                       "is not a time",
		"01/04/2027":                       "is not a time",
		"9:30 pm":                          "is not a time",
		"2027-01-04 09:30 CET":             "names a zone",
		"2027-01-04 CET":                   "names a zone",
		"2027-02-30 09:30":                 "no such day",
		"2027-01-04 09:30 +99":             "no such offset",
		"2026-10-25 02:30":                 "twice or never",
		"2026-03-29 02:30":                 "twice or never",
	} {
		t.Run(text, func(t *testing.T) {
			if at, err := Parse(text, now); want[0] == '2' {
				NewWithT(t).Expect(at.UTC().Format(time.RFC3339Nano), err).To(Equal(want))
			} else {
				NewWithT(t).Expect(err).To(MatchError(ContainSubstring(want)))
			}
		})
	}
}
