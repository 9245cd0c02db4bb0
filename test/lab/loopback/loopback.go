// Package loopback hands out ranges of 127/8, so that labs on one machine can all use the same ports.
package loopback

import (
	"net"
	"net/netip"

	"github.com/pkg/errors"
)

// lockPort is held on a range's first address for as long as the range is claimed. The kernel frees it with the lab.
const lockPort = 2300

// Range is 127.Number.0.0/16.
type Range struct {
	Number byte
	lock   net.Listener
}

// Claim takes a range that no other lab has.
func Claim() (*Range, error) {
	var err error
	for number := byte(100); number < 250; number++ {
		r := &Range{Number: number}
		if r.lock, err = net.Listen("tcp", r.AddrPort(lockPort)); err == nil {
			return r, nil
		}
	}
	return nil, errors.Wrap(err, "claiming a range of loopback addresses")
}

// Addr is the range's first address.
func (r *Range) Addr() netip.Addr { return netip.AddrFrom4([4]byte{127, r.Number, 0, 1}) }

// AddrPort is a port of Addr, in the form that net.Listen takes.
func (r *Range) AddrPort(port uint16) string { return netip.AddrPortFrom(r.Addr(), port).String() }

// Release frees the range.
func (r *Range) Release() error { return errors.WithStack(r.lock.Close()) }
