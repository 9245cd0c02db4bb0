package host

//revive:disable:error-strings These errors are sentences that go into a status as they are.

import (
	"context"
	"encoding/json"
	"io/fs"
	"log"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/durable"
)

// memberPath exists once a StartRequest is accepted. etcd never runs before that, and no witness is written after it.
const memberPath = agent.ConfigDir + "/member.json"

const dataLostMessage = "The member's data in " + agent.DataDir + " is gone, and it never starts without it. Replace the Machine."

// acceptance is the part of an accepted StartRequest that later ones are judged by.
type acceptance struct {
	Mode         agent.StartMode `json:"mode"`
	Name         string          `json:"name"`
	ClusterToken string          `json:"clusterToken"`
	PeerURL      string          `json:"peerURL"`
	ClientURL    string          `json:"clientURL"`
	// Peers is sorted.
	Peers             []string  `json:"peers"`
	CertificateExpiry time.Time `json:"certificateExpiry"`
}

// member is the host's one etcd member.
type member struct {
	options    Options
	supervisor supervisor
	accepted   atomic.Pointer[acceptance]
	// configured is closed when accepted is first set.
	configured chan struct{}
}

func openMember(options Options, supervisor supervisor) (*member, error) {
	m := &member{options: options, supervisor: supervisor, configured: make(chan struct{})}
	stored, err := os.ReadFile(options.path(memberPath))
	if errors.Is(err, fs.ErrNotExist) {
		return m, nil
	}
	if err != nil {
		return nil, err
	}
	var accepted acceptance
	if err := json.Unmarshal(stored, &accepted); err != nil {
		return nil, errors.Wrapf(err, "reading %s", memberPath)
	}
	m.remember(accepted)
	return m, nil
}

func (m *member) remember(accepted acceptance) {
	if m.accepted.Swap(&accepted) == nil {
		close(m.configured)
	}
}

// resume does what is due when the agent starts. A failure shows in Status as a stopped etcd.
func (m *member) resume(ctx context.Context) {
	if m.accepted.Load() == nil {
		return
	}
	var err error
	switch inspectData(m.options) {
	case dataNeverWritten:
		// The last agent may have died between accepting the request and starting etcd.
		err = m.supervisor.start(ctx)
	case dataPresent, dataUnreadable:
		err = m.supervisor.resume(ctx)
	case dataLost:
	}
	if err != nil {
		log.Printf("Starting etcd failed: %v", err)
	}
}

// start needs one caller at a time.
func (m *member) start(ctx context.Context, c configuration) error {
	offered, err := c.validate()
	if err != nil {
		return err
	}
	accepted := m.accepted.Load()
	if accepted == nil {
		return m.startFirst(ctx, c, offered)
	}

	switch data := inspectData(m.options); {
	case offered.Name != accepted.Name:
		return errors.Errorf("this host's member is %s, not %s", accepted.Name, offered.Name)
	case offered.ClusterToken != accepted.ClusterToken:
		return errors.Errorf("%s belongs to a cluster with another token", accepted.Name)
	case data == dataPresent:
		return nil
	case data == dataLost:
		return errors.New(dataLostMessage)
	case data == dataUnreadable:
		return errors.Errorf("%s cannot be read", agent.DataDir)
	case offered.Mode != accepted.Mode:
		return errors.Errorf("%s was started in mode %s, which cannot change", accepted.Name, accepted.Mode)
	case slices.Equal(offered.Peers, accepted.Peers) && offered.PeerURL == accepted.PeerURL && offered.ClientURL == accepted.ClientURL:
		return m.supervisor.start(ctx)
	}
	return m.startAgain(ctx, c, offered)
}

func (m *member) startFirst(ctx context.Context, c configuration, offered acceptance) error {
	if err := checkDataDirFree(m.options); err != nil {
		return err
	}
	if err := writeWitness(m.options); err != nil {
		return errors.Wrap(err, "preparing the data directory")
	}
	if err := m.configure(c, offered); err != nil {
		return err
	}
	log.Printf("Starting %s in mode %s", offered.Name, offered.Mode)
	return m.supervisor.start(ctx)
}

// startAgain gives new peers to a member that has not joined yet.
func (m *member) startAgain(ctx context.Context, c configuration, offered acceptance) error {
	if err := m.supervisor.stop(ctx); err != nil {
		return err
	}
	// It may have joined before it stopped. Either way it must run again.
	var err error
	if inspectData(m.options) == dataNeverWritten {
		err = m.configure(c, offered)
	}
	if startErr := m.supervisor.start(ctx); startErr != nil {
		return startErr
	}
	return err
}

func (m *member) configure(c configuration, offered acceptance) error {
	if err := durable.Write(c.files()...); err != nil {
		return errors.Errorf("Cannot write etcd's configuration: %v. Make room on the host.", agent.Stable(err))
	}
	encoded, err := json.Marshal(offered)
	if err != nil {
		return err
	}
	if err := durable.Write(durable.File{Path: m.options.path(memberPath), Mode: 0o600, Content: encoded}); err != nil {
		return errors.Wrap(err, "recording the member")
	}
	m.remember(offered)
	return nil
}

func (m *member) status(ctx context.Context) agent.EtcdStatus {
	accepted := m.accepted.Load()
	if accepted == nil {
		return agent.EtcdStatus{}
	}
	status := agent.EtcdStatus{State: agent.EtcdDataLost, Error: dataLostMessage}
	if inspectData(m.options) != dataLost {
		status = m.supervisor.status(ctx)
	}
	status.CertificateExpiry = accepted.CertificateExpiry
	return status
}
