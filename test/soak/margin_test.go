package main

import (
	"strconv"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"k8s.io/apimachinery/pkg/util/sets"
)

func TestMargin(t *testing.T) {
	// V is a voter and L a learner. Those in lower case are lost.
	for _, c := range []struct {
		members  string
		removals int
		safe     bool
	}{
		{"VVv", 0, true},
		{"VVv", 1, false},
		{"VVVv", 1, true},
		{"VvL", 0, false},
		{"VVvl", 0, false},
		{"VVVvv", 0, true},
		{"VVVvv", 1, false},
	} {
		var members []*etcdserverpb.Member
		lost := sets.New("a host that has left")
		for i, role := range c.members {
			members = append(members, &etcdserverpb.Member{Name: strconv.Itoa(i), IsLearner: role == 'L' || role == 'l'})
			if role == 'v' || role == 'l' {
				lost.Insert(strconv.Itoa(i))
			}
		}
		if err := checkMargin(members, lost, c.removals); (err == nil) != c.safe {
			t.Errorf("%s with %d removals in flight: got %v", c.members, c.removals, err)
		}
	}
}
