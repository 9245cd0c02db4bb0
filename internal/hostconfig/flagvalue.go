package hostconfig

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/pkg/errors"
	"k8s.io/apimachinery/pkg/api/resource"
)

// A flagType is a kind of value that etcd's flags take.
type flagType struct {
	takes   string
	accepts func(value string) bool
	// translate guesses what a refused value means, in etcd's spelling. A guess that is not accepted is dropped.
	translate func(value string) string
	example   string
}

var (
	signedFlag   = flagType{"a whole number", isInt, inUnitsOf(1), "1000"}
	countFlag    = flagType{"a whole number from 0 up", isUint(64), inUnitsOf(1), "1000"}
	count32Flag  = flagType{"a whole number from 0 to 4294967295", isUint(32), inUnitsOf(1), "1000"}
	quotaFlag    = flagType{"a number of bytes", isInt, inUnitsOf(1), "8589934592"}
	bytesFlag    = flagType{"a number of bytes", isUint(64), inUnitsOf(1), "1572864"}
	megabyteFlag = flagType{"a number of megabytes", isUint(64), inUnitsOf(1 << 20), "100"}
	millisFlag   = flagType{"a number of milliseconds", isUint(64), inTicksOf(time.Millisecond), "1000"}
	secondsFlag  = flagType{"a number of seconds", isUint(64), inTicksOf(time.Second), "300"}
	booleanFlag  = flagType{"true or false", isBool, asBool, "true"}
	durationFlag = flagType{"a duration with a unit of ms, s, m or h", isDuration, asDuration, "30s"}
	// retentionFlag is text to etcd's flags, and is parsed when the server starts.
	retentionFlag = flagType{"a number of hours or revisions, or a duration", isRetention, asDuration, "1h"}
)

// flagTypes has the flags of etcd 3.5 to 3.7 that take no free text and that users may set.
// A flag has the same type with "experimental-" before its name.
var flagTypes = map[string]flagType{
	"auth-token-ttl":                       secondsFlag,
	"auto-compaction-retention":            retentionFlag,
	"backend-batch-interval":               durationFlag,
	"backend-batch-limit":                  signedFlag,
	"bcrypt-cost":                          {countFlag.takes, countFlag.accepts, countFlag.translate, "10"},
	"bootstrap-defrag-threshold-megabytes": megabyteFlag,
	"compact-hash-check-enabled":           booleanFlag,
	"compact-hash-check-time":              durationFlag,
	"compaction-batch-limit":               signedFlag,
	"compaction-sleep-interval":            durationFlag,
	"corrupt-check-time":                   durationFlag,
	"distributed-tracing-sampling-rate":    signedFlag,
	"downgrade-check-time":                 durationFlag,
	"election-timeout":                     millisFlag,
	"enable-distributed-tracing":           booleanFlag,
	"enable-grpc-gateway":                  booleanFlag,
	"enable-lease-checkpoint":              booleanFlag,
	"enable-lease-checkpoint-persist":      booleanFlag,
	"enable-log-rotation":                  booleanFlag,
	"enable-pprof":                         booleanFlag,
	"enable-v2":                            booleanFlag,
	"grpc-keepalive-interval":              durationFlag,
	"grpc-keepalive-min-time":              durationFlag,
	"grpc-keepalive-timeout":               durationFlag,
	"heartbeat-interval":                   {millisFlag.takes, millisFlag.accepts, millisFlag.translate, "100"},
	"initial-corrupt-check":                booleanFlag,
	"max-concurrent-streams":               count32Flag,
	"max-request-bytes":                    bytesFlag,
	"max-snapshots":                        countFlag,
	"max-txn-ops":                          countFlag,
	"max-wals":                             countFlag,
	"memory-mlock":                         booleanFlag,
	"pre-vote":                             booleanFlag,
	"quota-backend-bytes":                  quotaFlag,
	"raft-read-timeout":                    durationFlag,
	"raft-write-timeout":                   durationFlag,
	"snapshot-catchup-entries":             countFlag,
	"snapshot-count":                       countFlag,
	"socket-reuse-address":                 booleanFlag,
	"socket-reuse-port":                    booleanFlag,
	"stop-grpc-service-on-defrag":          booleanFlag,
	"txn-mode-write-with-shared-buffer":    booleanFlag,
	"warning-apply-duration":               durationFlag,
	"warning-unary-request-duration":       durationFlag,
	"watch-progress-notify-interval":       durationFlag,
}

// checkFlagValue refuses only what etcd cannot parse. The host judges the rest, with the etcd that it has installed.
func checkFlagValue(name, value string) error {
	t, known := flagTypes[strings.TrimPrefix(name, "experimental-")]
	if !known || t.accepts(value) {
		return nil
	}
	if meant := t.translate(strings.TrimSpace(value)); meant != "" && t.accepts(meant) {
		return errors.Errorf("etcd takes %s, and not %.32q: write %q", t.takes, value, meant)
	}
	return errors.Errorf("etcd takes %s, and not %.32q: use a value such as %q", t.takes, value, t.example)
}

func isInt(value string) bool {
	_, err := strconv.ParseInt(value, 0, 64)
	return err == nil
}

func isUint(bits int) func(string) bool {
	return func(value string) bool {
		_, err := strconv.ParseUint(value, 0, bits)
		return err == nil
	}
}

func isBool(value string) bool {
	_, err := strconv.ParseBool(value)
	return err == nil
}

func isDuration(value string) bool {
	_, err := time.ParseDuration(value)
	return err == nil
}

func isRetention(value string) bool {
	n, err := strconv.Atoi(value)
	return value == "" || (err == nil && n >= 0) || isDuration(value)
}

var (
	// size is short enough to be parsed quickly, and has no suffix that makes a fraction.
	size          = regexp.MustCompile(`^(-?[0-9.]{1,20}) ?(?:([KMGT]i|[kKMGT])?B?|([eE]\+?[0-9]{1,2}))$`)
	groupedDigits = regexp.MustCompile(`^[0-9]{1,3}([, ][0-9]{3})+$`)
	days          = regexp.MustCompile(`^([0-9]{1,5})d$`)
)

// inUnitsOf translates 8Gi, 8GiB, 10k, 1e9 and 10,000.
func inUnitsOf(unit int64) func(string) string {
	return func(value string) string {
		if groupedDigits.MatchString(value) {
			return strings.NewReplacer(",", "", " ", "").Replace(value)
		}
		parts := size.FindStringSubmatch(value)
		if parts == nil {
			return ""
		}
		if parts[2] == "K" {
			parts[2] = "k"
		}
		quantity, err := resource.ParseQuantity(parts[1] + parts[2] + parts[3])
		// Value rounds a fraction and a number that is too large, and binary suffixes stop at the largest.
		n := quantity.Value()
		switch {
		case err != nil || quantity.CmpInt64(n) != 0 || n > 1<<62 || n < -1<<62:
			return ""
		case parts[2] == "":
			return strconv.FormatInt(n, 10)
		}
		return wholeUnits(n, unit)
	}
}

// inTicksOf translates a duration for a flag that takes a bare number.
func inTicksOf(tick time.Duration) func(string) string {
	return func(value string) string {
		if d, err := time.ParseDuration(asDuration(value)); err == nil {
			return wholeUnits(int64(d), int64(tick))
		}
		return value
	}
}

func wholeUnits(n, unit int64) string {
	if n%unit != 0 {
		return ""
	}
	return strconv.FormatInt(n/unit, 10)
}

// asDuration guesses no unit for a bare number.
func asDuration(value string) string {
	if parts := days.FindStringSubmatch(value); parts != nil {
		n, _ := strconv.Atoi(parts[1])
		return strconv.Itoa(24*n) + "h"
	}
	return strings.ReplaceAll(value, " ", "")
}

func asBool(value string) string {
	switch strings.ToLower(value) {
	case "", "true", "yes", "y", "on", "enabled":
		return "true"
	case "false", "no", "n", "off", "disabled":
		return "false"
	}
	return ""
}
