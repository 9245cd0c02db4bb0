package objects

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/changes"
)

func TestHistoryBetweenSnapshots(t *testing.T) {
	g, h := NewWithT(t), &History{Prefix: "/registry"}
	add := func(name string, rows ...changes.Row) {
		g.Expect(h.AddSnapshot(t.Context(), name, time.Now(), func(visit changes.Visitor) (err error) {
			for _, row := range rows {
				row.Key, row.Value = []byte("/registry/namespaces/shop"), []byte(`{"apiVersion": "v1", "kind": "Namespace"}`)
				err = visit.Change(changes.Change{Row: row})
			}
			return err
		})).To(Succeed())
	}
	first, again := changes.Row{Created: 5, Revision: 5, Version: 1}, changes.Row{Created: 20, Revision: 22, Version: 2}
	add("monday", first)
	add("tuesday", first)
	add("wednesday", again)
	add("thursday")
	add("after-a-restore", first)

	var told []string
	for _, v := range h.Versions {
		told = append(told, fmt.Sprint(v.Event, " ", v.Revision, " ", v.Before.Snapshot))
	}
	g.Expect(told).To(Equal([]string{"Created 5 ", "Deleted 0 tuesday", "Created 22 ", "Deleted 0 wednesday", "Restored 5 "}))
}
