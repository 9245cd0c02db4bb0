package snapshot

import (
	"context"
	"maps"
	"slices"
)

const (
	// Revisions only rise under one etcd cluster ID, so its newest few snapshots have its highest.
	recentPerClusterID = 16
	maxClusterIDs      = 64
)

// shortlist is what a restore keeps of one listing: the keys of the descriptions that it may have to read.
type shortlist struct {
	latest                  file
	candidates, maybeSigned window
	// recent is by etcd cluster ID.
	recent map[string]*window
}

// shortlist takes every snapshot for a candidate if name is empty.
func (a *Archive) shortlist(ctx context.Context, name string) (*shortlist, error) {
	s := &shortlist{
		candidates: window{size: a.capacity, order: newestFirst}, maybeSigned: window{size: a.capacity, order: oldestFirst}, recent: map[string]*window{},
	}
	return s, a.walk(ctx, "", 0, func(f file) {
		if !f.describes() {
			return
		}
		if f.key > s.latest.key {
			s.latest = f
		}
		if name == "" || name == f.id() || name == f.named().Name {
			s.candidates.add(f)
		}
		if f.mayBeSigned() {
			s.maybeSigned.add(f)
		}
		s.addRecent(f)
	})
}

// addRecent forgets the cluster ID whose last snapshot is the oldest, if there are too many.
func (s *shortlist) addRecent(f file) {
	id := f.named().ClusterID
	if s.recent[id] == nil {
		s.recent[id] = &window{size: recentPerClusterID, order: newestFirst}
	}
	if s.recent[id].add(f); len(s.recent) > maxClusterIDs {
		delete(s.recent, slices.MinFunc(slices.Collect(maps.Keys(s.recent)), func(a, b string) int {
			return oldestFirst(s.recent[a].sorted()[0], s.recent[b].sorted()[0])
		}))
	}
}

func (s *shortlist) recentFiles() (files []file) {
	for _, w := range s.recent {
		files = append(files, w.sorted()...)
	}
	return files
}
