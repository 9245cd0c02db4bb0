package objects

import (
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/changes"
)

// Event is what happened to an object.
type Event string

// The events.
const (
	Created Event = "Created"
	Changed Event = "Changed"
	// Terminating is the first version with a deletionTimestamp.
	Terminating Event = "Terminating"
	Deleted     Event = "Deleted"
	// Restored is an earlier version that a restore has brought back.
	Restored Event = "Restored"
)

// Version is one entry of a history.
type Version struct {
	Key
	Event Event `json:"event"`
	// Revision is zero for a deletion that is known only from a later snapshot.
	Revision int64 `json:"revision,omitempty"`
	// By is a time by which it had happened. It is close only if Recorded, and zero if there is none.
	By       time.Time `json:"by,omitzero"`
	Recorded bool      `json:"recorded"`
	// Before is set where a deletion begins. It is the last point that can be read at which it had not.
	Before     Point                      `json:"before,omitzero"`
	Object     *unstructured.Unstructured `json:"object,omitempty"`
	Unreadable string                     `json:"unreadable,omitempty"`

	created int64
}

// Point is a snapshot, or else a revision.
type Point struct {
	Snapshot string `json:"snapshot,omitempty"`
	Revision int64  `json:"revision,omitempty"`
}

func (v Version) alive() bool {
	return v.Event != "" && v.Event != Deleted && (v.Object == nil || v.Object.GetDeletionTimestamp() == nil)
}

// History collects the versions of the selected objects from snapshots and changes, which it is given oldest first.
type History struct {
	Decoder   Decoder
	Selection Selection
	Prefix    string
	Versions  []Version

	// last has the latest version of each object, and highest its highest revision.
	last    map[Key]Version
	highest map[Key]int64
	// reached is the last point that has been added whole.
	reached Point
}

func (h *History) add(v Version) {
	if h.last == nil {
		h.last, h.highest = map[Key]Version{}, map[Key]int64{}
	}
	if before := h.last[v.Key]; before.alive() && !v.alive() {
		if v.Before = h.reached; v.Recorded || v.By.IsZero() {
			v.Before = Point{Revision: v.Revision - 1}
		}
		if v.Event == Changed {
			v.Event = Terminating
		}
	}
	h.Versions, h.last[v.Key], h.highest[v.Key] = append(h.Versions, v), v, max(h.highest[v.Key], v.Revision)
}

func (h *History) version(ctx context.Context, c changes.Change) (v Version, selected bool) {
	if v.Key, selected = ParseKey(h.Prefix, c.Key); !selected || !h.Selection.Takes(v.Key) {
		return v, false
	}
	v.Revision, v.By, v.Recorded, v.Event, v.created = c.Revision, c.By, !c.By.IsZero(), Changed, c.Created
	switch {
	case c.Deleted:
		v.Event = Deleted
		return v, true
	case c.Version == 1:
		v.Event = Created
	}
	var err error
	if v.Object, err = h.Decoder.Decode(ctx, c.Row); err != nil {
		v.Unreadable = err.Error()
	}
	return v, true
}

// AddChange takes one that follows the last snapshot.
func (h *History) AddChange(ctx context.Context, c changes.Change) {
	if v, selected := h.version(ctx, c); selected {
		h.add(v)
	}
	h.reached = Point{Revision: c.Revision}
}

// AddSnapshot takes a function that shows its rows. What it lacks, or has in another version, has changed unrecorded.
// A file has neither a name nor a time, and each of its revisions can be read.
func (h *History) AddSnapshot(ctx context.Context, name string, by time.Time, rows func(changes.Visitor) error) error {
	held := map[Key]Version{}
	err := rows(changes.Visitor{Change: func(c changes.Change) error {
		v, selected := h.version(ctx, c)
		if !selected {
			return nil
		}
		v.By = by
		if held[v.Key] = v; v.Revision <= h.highest[v.Key] {
			return nil
		}
		if before := h.last[v.Key]; before.created != 0 && v.created > before.Revision {
			h.add(Version{Key: v.Key, Event: Deleted, By: by})
			v.Event = Created
		}
		h.add(v)
		return nil
	}})
	if err != nil {
		return err
	}
	for _, key := range slices.SortedFunc(maps.Keys(h.last), Key.Compare) {
		v, found := held[key]
		switch before := h.last[key]; {
		case (!found || v.Event == Deleted) && before.Event != Deleted:
			h.add(Version{Key: key, Event: Deleted, By: by})
		case found && v.Event != Deleted && v.Revision != before.Revision:
			v.Event = Restored
			h.add(v)
		}
	}
	h.reached = Point{Snapshot: name}
	return nil
}
