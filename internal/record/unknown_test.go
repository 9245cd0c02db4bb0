package record_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/record"
)

func TestUnknownFields(t *testing.T) {
	const (
		never    = `"0001-01-01T00:00:00Z"`
		restore  = `{"restore":{"name":"r","source":{"name":"s","x":1},"phase":"Fencing","old":[{"name":"a","x":2},{"name":"b","x":3}],"x":4}}`
		restart  = `{"restart":{"machine":"a","x":1}}`
		outcomes = `{"outcomes":[{"name":"a","x":1},{"name":"b","source":{"name":"s","x":2},"x":3}]}`
	)
	later := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		stored string
		change func(*plan.Record)
		want   string
	}{
		"at the top they always stay, with every digit": {
			`{"z":{"a": [18446744073709551615, 1.10]},"seed":"a","b":null}`, func(r *plan.Record) { *r = plan.Record{Token: "t"} },
			`{"token":"t","b":null,"z":{"a":[18446744073709551615,1.10]}}`},
		"a known key in another case is not one": {
			`{"Seed":"a","TOKEN":"t"}`, func(r *plan.Record) { r.Seed = "" }, `{"token":"t"}`},
		"the key of a map is not one": {
			`{"compared":{"dispute":{"a":1}}}`, func(r *plan.Record) { r.Compared.Dispute = map[plan.ID]uint32{0xb: 2} },
			`{"compared":{"at":` + never + `,"dispute":{"b":2}}}`},
		"they follow a restore and its hosts as it goes on": {
			restore, func(r *plan.Record) {
				r.Restore.Phase, r.Restore.Old = plan.Starting, []plan.OldHost{{Name: "c"}, {Name: "b", Fenced: true}}
			},
			`{"restore":{"name":"r","source":{"name":"s","x":1},"phase":"Starting","since":` + never + `,"token":"",` +
				`"old":[{"name":"c","infrastructure":""},{"name":"b","infrastructure":"","fenced":true,"x":3}],"x":4}}`},
		"they do not pass to another source": {
			restore, func(r *plan.Record) { r.Restore.Source.Name, r.Restore.Old = "other", nil },
			`{"restore":{"name":"r","source":{"name":"other"},"phase":"Fencing","since":` + never + `,"token":"","x":4}}`},
		"they do not pass to another restore": {
			restore, func(r *plan.Record) { r.Restore.Name, r.Restore.Old = "other", r.Restore.Old[:1] },
			`{"restore":{"name":"other","source":{"name":"s"},"phase":"Fencing","since":` + never + `,"token":"","old":[{"name":"a","infrastructure":""}]}}`},
		"they go with a restore that has ended": {restore, func(r *plan.Record) { r.Restore = plan.Restore{} }, `{}`},
		"they follow a restart as it goes on": {
			restart, func(r *plan.Record) { r.Restart.Served = later },
			`{"restart":{"machine":"a","from":"","at":` + never + `,"served":"2030-01-01T00:00:00Z","x":1}}`},
		"they do not pass to the Machine's next restart": {
			restart, func(r *plan.Record) { r.Restart.At = later }, `{"restart":{"machine":"a","from":"","at":"2030-01-01T00:00:00Z"}}`},
		"they follow an outcome to its new place": {
			outcomes, func(r *plan.Record) { r.Outcomes = []plan.Outcome{r.Outcomes[1], {Name: "c"}} },
			`{"outcomes":[{"name":"b","at":` + never + `,"source":{"name":"s","x":2},"x":3},{"name":"c","at":` + never + `}]}`},
		"they go with the last outcome": {outcomes, func(r *plan.Record) { r.Outcomes = nil }, `{}`},
		"a part without an identity has them until it changes": {
			`{"rollback":{"cause":"a","x":1},"defragmented":{"machine":"a","x":2}}`, func(r *plan.Record) { r.Defragmented.At = later },
			`{"rollback":{"settings":"","machine":"","cause":"a","x":1},"defragmented":{"machine":"a","at":"2030-01-01T00:00:00Z"}}`},
		"a part that has nothing else stays": {
			`{"rollback":{"x":1},"offer":{},"restore":null}`, func(*plan.Record) {}, `{"rollback":{"settings":"","machine":"","cause":"","x":1}}`},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			r, err := record.Decode(c.stored)
			g.Expect(err).NotTo(HaveOccurred())
			c.change(&r)
			g.Expect(record.Encode(r, c.stored)).To(Equal(c.want))
			g.Expect(record.Encode(r, c.want)).To(Equal(c.want), "the next write")
		})
	}
}

// Whatever is kept, it must not change what this release reads back.
func FuzzUnknownFieldsChangeNoKnownOne(f *testing.F) {
	seeds := append(storedTexts(NewWithT(f)), "null", `{"ſeed":"a","x":1}`, `{"outcomes":[null,{"x":1}],"Outcomes":[{}]}`,
		`{"restore":{"name":"a","x":1},"restore":{"old":[{"NAME":"b","y":2}]}}`)
	for _, stored := range seeds {
		f.Add(stored, stored)
		f.Add(stored, "{}")
	}
	f.Fuzz(func(t *testing.T, stored, wanted string) {
		next, err := record.Decode(wanted)
		if _, unreadable := record.Decode(stored); err != nil || unreadable != nil {
			return
		}
		g := NewWithT(t)
		rewrite := func(r plan.Record, stored string) string {
			text, err := record.Encode(r, stored)
			g.Expect(err).NotTo(HaveOccurred())
			read, err := record.Decode(text)
			g.Expect(err).NotTo(HaveOccurred())
			text, err = record.Encode(read, "")
			g.Expect(err).NotTo(HaveOccurred())
			return text
		}
		g.Expect(rewrite(next, stored)).To(Equal(rewrite(next, "")))
	})
}
