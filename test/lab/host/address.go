package host

import (
	"fmt"
	"net/netip"
	"sync"

	"github.com/pkg/errors"

	labv1 "github.com/capi-etcd/cluster-api-provider-etcd/test/lab/api"
)

// ErrPoolExhausted means that every address of a pool is in use.
var ErrPoolExhausted = errors.New("the address pool is exhausted")

// Pool is a set of addresses that are reused. The zero value stands for addresses that are never used twice.
type Pool struct {
	Name string
	Size int
}

// A slot is the low 16 bits of a host's address. Its top bit is left for the host's second address.
type slot uint16

const (
	gatewaySlot slot = 1
	secondSlot  slot = 1 << 15
)

type slots struct {
	lock  sync.Mutex
	last  slot
	pools map[string][]slot
	taken map[slot]bool
}

func (s *slots) take(pool Pool) (slot, error) {
	s.lock.Lock()
	defer s.lock.Unlock()
	if s.taken == nil {
		s.last, s.pools, s.taken = gatewaySlot, map[string][]slot{}, map[slot]bool{}
	}
	if pool.Size > 0 {
		known := s.pools[pool.Name]
		for _, candidate := range known[:min(pool.Size, len(known))] {
			if !s.taken[candidate] {
				s.taken[candidate] = true
				return candidate, nil
			}
		}
		if len(known) >= pool.Size {
			return 0, ErrPoolExhausted
		}
	}
	if s.last+2 >= secondSlot {
		return 0, errors.New("the lab has used up its addresses")
	}
	s.last++
	s.taken[s.last] = true
	if pool.Size > 0 {
		s.pools[pool.Name] = append(s.pools[pool.Name], s.last)
	}
	return s.last, nil
}

func (s *slots) free(slot slot) {
	s.lock.Lock()
	defer s.lock.Unlock()
	delete(s.taken, slot)
}

func (f *Fleet) processIPv4(s slot) netip.Addr {
	return netip.AddrFrom4([4]byte{127, f.block.Number, byte(s >> 8), byte(s)})
}

func (f *Fleet) containerIPv4(s slot) netip.Addr {
	return netip.AddrFrom4([4]byte{10, f.block.Number, byte(s >> 8), byte(s)})
}

func (f *Fleet) containerIPv6(s slot) netip.Addr {
	return netip.MustParseAddr(fmt.Sprintf("fd00:1ab:%d::%x", f.block.Number, uint16(s)))
}

// mac follows the address, so that no neighbour keeps a stale entry when an address is reused.
func (f *Fleet) mac(s slot) string {
	return fmt.Sprintf("02:00:00:%02x:%02x:%02x", f.block.Number, byte(s>>8), byte(s))
}

// subnet is an address with the length of the fleet's network.
func subnet(address netip.Addr) netip.Prefix {
	if address.Is4() {
		return netip.PrefixFrom(address, 16)
	}
	return netip.PrefixFrom(address, 64)
}

// addresses lists all of the host's addresses, the main one first.
func (h *Host) addresses() []netip.Addr {
	f, s := h.fleet, h.slot
	if h.spec.Kind != labv1.Container {
		if h.spec.Network == labv1.ExtraAddresses {
			return []netip.Addr{f.processIPv4(s), f.processIPv4(s | secondSlot), netip.IPv6Loopback()}
		}
		return []netip.Addr{f.processIPv4(s)}
	}
	switch h.spec.Network {
	case labv1.IPv6Only:
		return []netip.Addr{f.containerIPv6(s)}
	case labv1.ExtraAddresses:
		return []netip.Addr{f.containerIPv4(s), f.containerIPv4(s | secondSlot), f.containerIPv6(s)}
	case labv1.OtherSource:
		return []netip.Addr{f.containerIPv4(s), f.containerIPv4(s | secondSlot)}
	default:
		return []netip.Addr{f.containerIPv4(s)}
	}
}

// Addresses lists the addresses that the host reports, the main one first.
func (h *Host) Addresses() []netip.Addr {
	h.lock.Lock()
	defer h.lock.Unlock()
	if h.spec.Network == labv1.OtherSource {
		return h.addresses()[:1]
	}
	return h.addresses()
}

// Address is the host's main address.
func (h *Host) Address() netip.Addr { return h.Addresses()[0] }
