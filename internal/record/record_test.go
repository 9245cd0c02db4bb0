package record_test

import (
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/record"
)

// everyField returns a Record in which each field has a value of its own, whatever fields it has.
func everyField() plan.Record {
	var r plan.Record
	n := 0
	var fill func(reflect.Value)
	fill = func(v reflect.Value) {
		n++
		switch t := v.Type(); {
		case t == reflect.TypeFor[time.Time]():
			v.Set(reflect.ValueOf(time.Date(2030, 1, 1, 0, 0, n, 123456789, time.UTC)))
		case t == reflect.TypeFor[plan.SourceKind]():
			v.SetInt(int64(plan.FromSurvivor))
		case t.Kind() == reflect.Struct:
			for i := range v.NumField() {
				fill(v.Field(i))
			}
		case t.Kind() == reflect.Slice:
			v.Set(reflect.MakeSlice(t, 1, 1))
			fill(v.Index(0))
		case t.Kind() == reflect.Map:
			key, value := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
			fill(key)
			fill(value)
			v.Set(reflect.MakeMap(t))
			v.SetMapIndex(key, value)
		case t.Kind() == reflect.Bool:
			v.SetBool(true)
		case v.CanInt():
			v.SetInt(int64(n))
		case v.CanUint():
			v.SetUint(uint64(n))
		default:
			v.SetString(fmt.Sprint("<", n, "&é>"))
		}
	}
	fill(reflect.ValueOf(&r).Elem())
	return r
}

// If this fails for a new field of plan.Record, give it a key in format.go and a place in convert.go.
func TestEveryFieldIsStored(t *testing.T) {
	g := NewWithT(t)
	text, err := record.Encode(everyField(), "")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(record.Decode(text)).To(BeComparableTo(everyField()))
}

// Each line is a record as managers have written it. A seal covers the text, so none of them ever changes.
func storedTexts(g Gomega) []string {
	file, err := os.ReadFile("testdata/records.jsonl")
	g.Expect(err).NotTo(HaveOccurred())
	return strings.Split(strings.TrimSpace(string(file)), "\n")
}

func TestAStoredRecordIsWrittenAgainByteForByte(t *testing.T) {
	g := NewWithT(t)
	texts := storedTexts(g)
	for _, text := range texts {
		r, err := record.Decode(text)
		g.Expect(err).NotTo(HaveOccurred())
		for _, replaced := range append(texts, "") {
			g.Expect(record.Encode(r, replaced)).To(Equal(text))
		}
	}
}

func TestASourcesKindIsStoredAsTheKeySurvivor(t *testing.T) {
	g := NewWithT(t)
	r, err := record.Decode(`{"restore":{"source":{"survivor":true},"asked":{"name":"a"}}}`)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(r.Restore.Source).To(Equal(plan.Source{Kind: plan.FromSurvivor}))
	g.Expect(r.Restore.Asked).To(Equal(plan.Source{Kind: plan.FromSnapshot, Name: "a"}))

	r.Restore.Source.Kind = -1
	g.Expect(record.Encode(r, "")).Error().To(MatchError(ContainSubstring("no place for a restore source")))
}

func TestALostListIsStoredAsAnEmptyOne(t *testing.T) {
	g := NewWithT(t)
	r := plan.Record{Earlier: [][]string{{}, {"https://10.0.0.1:2379"}}}
	text, err := record.Encode(r, "")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(record.Decode(text)).To(Equal(r))
}

func TestWhatIsNoRecordIsNeitherReadNorReplaced(t *testing.T) {
	g := NewWithT(t)
	g.Expect(record.Decode("")).Error().To(HaveOccurred())
	for _, text := range []string{"{", "[]", `{"seed":1}`, `{"seed":"a","clusterID":"xyz"}`, "{} {}"} {
		r, err := record.Decode(text)
		g.Expect(err).To(HaveOccurred(), text)
		g.Expect(r).To(BeZero())
		g.Expect(record.Encode(plan.Record{}, text)).Error().To(HaveOccurred(), text)
	}
}
