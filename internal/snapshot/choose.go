package snapshot

import (
	"context"
	"fmt"
	"slices"
)

// Caution says which snapshots may be restored. None admits one whose signature is wrong.
type Caution int

const (
	// AuthenticOrOlder admits an authentic snapshot, and an unsigned one that is older than all that are signed.
	AuthenticOrOlder Caution = iota
	// OnlyAuthentic is for a snapshot that was authentic when it was chosen.
	OnlyAuthentic
	// AllowUnauthenticated takes a person's word for the snapshot.
	AllowUnauthenticated
)

// Choice is the snapshot to restore.
type Choice struct {
	Description
	// Highest is the highest revision of the snapshots that are trusted at least as much, or zero.
	Highest int64
}

// Choose returns the newest snapshot with that name or ID or, without one, the latest. If that one cannot be
// used or trusted, it takes no older one: whoever can write to the storage must not choose the moment either.
func (a *Archive) Choose(ctx context.Context, name string, caution Caution) (Choice, error) {
	keyring, err := a.keyring(ctx)
	if err != nil {
		return Choice{}, err
	}
	all, err := a.List(ctx)
	if err != nil {
		return Choice{}, err
	}
	return listing{all, keyring, caution}.choose(name)
}

type listing struct {
	// all has the newest first.
	all     []Description
	keyring Keyring
	caution Caution
}

func (l listing) choose(name string) (Choice, error) {
	candidates := slices.DeleteFunc(slices.Clone(l.all), func(d Description) bool {
		if name != "" {
			return d.Name != name && d.ID() != name
		}
		return d.onlyByName() && (d.Trust == Authentic || l.caution == AllowUnauthenticated)
	})
	switch of := l.keyring.Cluster; {
	case len(l.all) == 0:
		return Choice{}, Unusable("the storage holds no snapshot of %s: check its prefix or path", of)
	case len(candidates) == 0 && name == "":
		return Choice{}, Unusable("the storage holds only pre-restore or disputed snapshots of %s, which are restored by name: the newest is %s", of, l.all[0].Name)
	case len(candidates) == 0:
		return Choice{}, Unusable("the storage holds no snapshot %s of %s: the latest is %s", name, of, l.all[0].Name)
	}
	chosen, firstSigned := candidates[0], l.firstSigned()
	if doubt := l.doubt(chosen, firstSigned); doubt != "" {
		if i := slices.IndexFunc(candidates, func(d Description) bool { return d.Trust == Authentic }); i >= 0 {
			doubt += ". The newest that is authentic is " + candidates[i].ID()
		}
		return Choice{}, Unusable("the snapshot %s cannot be used: %s", chosen.Name, doubt)
	}
	choice := Choice{Description: chosen}
	for _, d := range l.all {
		if d.Trust == Authentic || chosen.Trust != Authentic && l.doubt(d, firstSigned) == "" {
			choice.Highest = max(choice.Highest, d.Revision)
		}
	}
	return choice, nil
}

// firstSigned is nil if none is signed.
func (l listing) firstSigned() *Description {
	for i, d := range slices.Backward(l.all) {
		if d.Trust != Unsigned {
			return &l.all[i]
		}
	}
	return nil
}

// doubt is empty for a snapshot that may be restored.
func (l listing) doubt(d Description, firstSigned *Description) string {
	const override = "set allowUnauthenticated if you know that nobody else has written it"
	switch {
	case d.Fault != "":
		return d.Fault
	case d.Trust == Authentic, l.caution == AllowUnauthenticated:
	case l.caution == OnlyAuthentic:
		return "it was authentic when the restore began, and is not now: put its key and its description back"
	case d.Trust == Unverified && d.Cluster != l.keyring.Cluster:
		return fmt.Sprintf("it says that it is of %q, and not of %s: move it back, or %s", d.Cluster, l.keyring.Cluster, override)
	case d.Trust == Unverified:
		return fmt.Sprintf("no key in %s has signed it: add the key, or %s", l.keyring.Places, override)
	case firstSigned != nil && !d.TakenAt.Before(firstSigned.TakenAt):
		return "it is not signed, though older ones are, so it may have been planted: delete it, or " + override
	}
	return ""
}
