// Package share says which clusters are one manager's, where several split a fleet. A manager asks for those that its
// flags match, and has those of them that it has claimed.
package share

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"

	"github.com/pkg/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const maxShards = 1000

// Shard is one of Count parts of a fleet, by a hash of each cluster's namespace and name. The zero value is the whole.
// It is a flag's value.
type Shard struct{ Index, Count uint64 }

// Set reads INDEX/COUNT.
func (s *Shard) Set(text string) error {
	first, second, _ := strings.Cut(text, "/")
	index, badIndex := strconv.ParseUint(strings.TrimSpace(first), 10, 64)
	count, badCount := strconv.ParseUint(strings.TrimSpace(second), 10, 64)
	if badIndex != nil || badCount != nil || index >= count || count > maxShards {
		return errors.Errorf("use INDEX/COUNT, with a count from 1 to %d and an index from 0 to one less, such as 0/4", maxShards)
	}
	s.Index, s.Count = index, count
	return nil
}

// String is empty for the whole.
func (s *Shard) String() string {
	if s.Count <= 1 {
		return ""
	}
	return fmt.Sprintf("%d/%d", s.Index, s.Count)
}

// Type names the value in --help.
func (*Shard) Type() string { return "INDEX/COUNT" }

// Has is true for the shard of an EtcdadmCluster. Managers of different releases must agree on it.
func (s *Shard) Has(cluster client.ObjectKey) bool {
	sum := sha256.Sum256([]byte(cluster.String()))
	return s.Count <= 1 || binary.BigEndian.Uint64(sum[:])%s.Count == s.Index
}
