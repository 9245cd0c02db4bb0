package host

import (
	"fmt"
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/pkg/errors"

	labv1 "github.com/capi-etcd/cluster-api-provider-etcd/test/lab/api"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/proc"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/sandbox"
)

// Managers and process hosts share the lab's network namespace and its source addresses, so the firewall tells their
// sockets apart by group ID.
const managerGroup = 20000

func (h *Host) group() int { return managerGroup + h.serial }

// RunAsManager makes cmd a process that CutOffManager applies to.
func RunAsManager(cmd *exec.Cmd) { runInGroup(cmd, managerGroup) }

func runInGroup(cmd *exec.Cmd, group int) {
	if sandbox.Inside() {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Gid: uint32(group), NoSetGroups: true}}
	}
}

func (f *Fleet) makeNetwork() error {
	// Connections must be tracked from their start, so that a partition can mark those that already exist.
	if err := nft("table inet lab { chain track { type filter hook output priority 0; ct state new accept; }; }"); err != nil {
		return err
	}
	if ContainersAvailable() != nil {
		return nil
	}
	bridge := fmt.Sprint("lab", f.block.Number)
	if err := proc.Run("ip", "link", "add", bridge, "address", f.mac(gatewaySlot), "type", "bridge", "mcast_snooping", "0"); err != nil {
		return err
	}
	f.bridge = bridge
	return ip(nil, append(addAddresses(bridge, f.Gateways()), "link set "+bridge+" up"))
}

func addAddresses(link string, addresses []netip.Addr) []string {
	var commands []string
	for _, address := range addresses {
		command := fmt.Sprintf("address add %s dev %s", subnet(address), link)
		if address.Is6() {
			command += " nodad"
		}
		commands = append(commands, command)
	}
	return commands
}

func ip(options, commands []string) error {
	return feed(exec.Command("ip", append(options, "-batch", "-")...), strings.Join(commands, "\n"))
}

func nft(script string) error { return feed(exec.Command("nft", "-f", "-"), script) }

func feed(cmd *exec.Cmd, script string) error {
	if !sandbox.Inside() {
		return errors.New("the network is changed only in the lab's sandbox: run as root, and call lab.Isolate first")
	}
	cmd.Stdin = strings.NewReader(script + "\n")
	_, err := proc.Output(cmd)
	return err
}

// Partition silently drops some traffic until it is healed. Partitions are independent of each other.
type Partition struct {
	id int32
	// local are rules for this machine's sockets, and bridged for the traffic between containers.
	local, bridged []string
}

var partitions atomic.Int32

// Partition cuts every host of one side off from every host of the other. Managers and tests still reach them all.
func (f *Fleet) Partition(side, other []*Host) (*Partition, error) {
	p := &Partition{id: partitions.Add(1)}
	for _, a := range side {
		for _, b := range other {
			p.cut(a, b)
			p.cut(b, a)
		}
	}
	return p, p.apply()
}

// CutOffManager cuts the hosts off from every manager that runs as a child process, and from nothing else.
func (f *Fleet) CutOffManager(hosts ...*Host) (*Partition, error) {
	p := &Partition{id: partitions.Add(1)}
	for _, h := range hosts {
		p.cutGroup(managerGroup, h)
	}
	return p, p.apply()
}

func (p *Partition) cut(from, to *Host) {
	switch {
	case from.Kind() != labv1.Container:
		p.cutGroup(from.group(), to)
	case to.Kind() == labv1.Container:
		p.bridged = append(p.bridged, fmt.Sprintf("iifname %q oifname %q drop;", from.link(), to.link()))
	}
}

// cutGroup marks whole connections, because a socket that has been closed has no group and still sends what it holds.
func (p *Partition) cutGroup(group int, to *Host) {
	for _, address := range slices.DeleteFunc(to.Addresses(), func(a netip.Addr) bool { return a == netip.IPv6Loopback() }) {
		family := "ip"
		if address.Is6() {
			family = "ip6"
		}
		p.local = append(p.local, fmt.Sprintf("meta skgid %d %s daddr %s ct mark set %d;", group, family, address, p.id))
	}
}

func (p *Partition) apply() error {
	return nft(fmt.Sprintf(`table inet cut%[1]d {
	chain out { type filter hook output priority 1; %[2]s ct mark %[1]d drop; }
	chain in { type filter hook input priority 1; ct mark %[1]d drop; }
}
table bridge cut%[1]d {
	chain across { type filter hook forward priority 0; %[3]s }
}`, p.id, strings.Join(p.local, " "), strings.Join(p.bridged, " ")))
}

// Heal ends the partition. It may be called again.
func (p *Partition) Heal() error {
	return nft(fmt.Sprintf("add table inet cut%[1]d; delete table inet cut%[1]d; add table bridge cut%[1]d; delete table bridge cut%[1]d", p.id))
}
