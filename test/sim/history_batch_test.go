package sim

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

const noPanic rule = "nothing panics"

// batch plays a range of seeds on several goroutines.
type batch struct {
	maxFailures int
	cpuBefore   time.Duration

	mutex                sync.Mutex
	first, size          uint64
	begun, ended, passes uint64
	failures             []failure
	// seen is complete only once the batch is done.
	seen coverage
}

type failure struct {
	seed   uint64
	rule   rule
	detail string
}

func newBatch(first, size uint64, maxFailures int) *batch {
	return &batch{first: first, size: size, maxFailures: maxFailures, cpuBefore: cpuTime(), seen: coverage{}}
}

func (b *batch) start(goroutines int, play func(uint64, coverage) *world) (done <-chan struct{}) {
	var workers sync.WaitGroup
	for range goroutines {
		workers.Go(func() {
			seen := coverage{}
			for seed, more := b.take(); more; seed, more = b.take() {
				b.note(judge(seed, seen, play))
			}
			b.mutex.Lock()
			defer b.mutex.Unlock()
			for name, n := range seen {
				b.seen[name] += n
			}
		})
	}
	ended := make(chan struct{})
	go func() {
		workers.Wait()
		close(ended)
	}()
	return ended
}

// judge turns a panic into a failure, so that a long run names its seed and goes on.
func judge(seed uint64, seen coverage, play func(uint64, coverage) *world) (f failure, passes int) {
	defer func() {
		if cause := recover(); cause != nil {
			f = failure{seed, noPanic, fmt.Sprintf("%v\n%s", cause, debug.Stack())}
		}
	}()
	o := &play(seed, seen).oracle
	return failure{seed, o.broken, o.detail}, o.pass
}

func (b *batch) take() (seed uint64, more bool) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.begun == b.size || len(b.failures) >= b.maxFailures {
		return 0, false
	}
	b.begun++
	return b.first + b.begun - 1, true
}

func (b *batch) note(f failure, passes int) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.ended++
	b.passes += uint64(passes)
	if f.rule != "" {
		b.failures = append(b.failures, f)
	}
}

// progress goes by CPU time, which other work on the machine changes little.
func (b *batch) progress() string {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	line := fmt.Sprintf("%d of %d histories from seed %d, %d passes, %.0f histories per CPU second, %d failed",
		b.ended, b.size, b.first, b.passes, float64(b.ended)/(cpuTime()-b.cpuBefore).Seconds(), len(b.failures))
	if n := len(b.failures); n > 0 {
		line += fmt.Sprintf(", the last with seed %d", b.failures[n-1].seed)
	}
	return line
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

var numbered = regexp.MustCompile(`\w*\d\w*`)

// kind is the start of the detail, less its names and numbers.
func (f failure) kind() string {
	kind, _, _ := strings.Cut(numbered.ReplaceAllString(f.detail, "#"), "\n")
	return kind[:min(len(kind), 100)]
}

// kinds groups the failures by rule and kind. Each group begins with its lowest seed.
func (b *batch) kinds() [][]failure {
	groups := map[string][]failure{}
	for _, f := range slices.SortedFunc(slices.Values(b.failures), func(a, b failure) int { return cmp.Compare(a.seed, b.seed) }) {
		key := string(f.rule) + "\n" + f.kind()
		groups[key] = append(groups[key], f)
	}
	var kinds [][]failure
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		kinds = append(kinds, groups[key])
	}
	return kinds
}

func (b *batch) failuresByRule() string {
	var text strings.Builder
	text.WriteString("Rules are broken. Play a history again with -histories 1 -seed N.\n")
	var last rule
	for _, group := range b.kinds() {
		if group[0].rule != last {
			last = group[0].rule
			fmt.Fprintf(&text, "%s\n", last)
		}
		var seeds []uint64
		for _, f := range group[:min(len(group), 8)] {
			seeds = append(seeds, f.seed)
		}
		fmt.Fprintf(&text, "%6d  %s, seeds %v\n", len(group), group[0].kind(), seeds)
	}
	return text.String()
}

// transcripts tells a shrunk history of each of the first kinds.
func (b *batch) transcripts() string {
	const most = 5
	var told []string
	for _, group := range b.kinds() {
		switch f := group[0]; {
		case len(told) == most:
		case f.rule == noPanic:
			told = append(told, fmt.Sprintf("seed %d: %s", f.seed, f.detail))
		default:
			told = append(told, draw(f.seed).shrink(f.rule).tell())
		}
	}
	return strings.Join(told, "\n\n")
}

func (c coverage) table() string {
	var table strings.Builder
	for _, name := range slices.Sorted(maps.Keys(c)) {
		fmt.Fprintf(&table, "\n%10d  %s", c[name], name)
	}
	return table.String()
}

func TestABatchPlaysEachSeedOnceAndGroupsItsFailures(t *testing.T) {
	play := func(seed uint64, seen coverage) *world {
		w := newWorld(replicas(1), seen)
		seen["seeds"] += int(seed)
		switch seed {
		case 12, 17:
			w.oracle.fail(converge, fmt.Sprintf("m%d is left", seed))
		case 13:
			w.oracle.fail(converge, "it never goes quiet")
		case 19:
			panic("no such Machine")
		}
		return w
	}
	b := newBatch(10, 10, 100)
	<-b.start(3, play)
	want := `Rules are broken. Play a history again with -histories 1 -seed N.
nothing panics
     1  no such Machine, seeds [19]
` + string(converge) + `
     2  # is left, seeds [12 17]
     1  it never goes quiet, seeds [13]
`
	if got := b.failuresByRule(); got != want || b.ended != 10 || b.seen["seeds"] != 145 {
		t.Errorf("%d histories, whose seeds add up to %d, give:\n%s\nwant:\n%s", b.ended, b.seen["seeds"], got, want)
	}

	b = newBatch(10, 10, 2)
	if <-b.start(1, play); b.ended != 4 {
		t.Errorf("%d histories were played, want a stop at the second failure", b.ended)
	}
}
