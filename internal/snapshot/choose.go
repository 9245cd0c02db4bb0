package snapshot

import (
	"cmp"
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

// maxSuggestions bounds the descriptions that are read to name an authentic snapshot in a refusal.
const maxSuggestions = 1_000

// Choice is the snapshot to restore.
type Choice struct {
	Description
	// Highest is the highest revision of the recent snapshots of each etcd cluster ID that are trusted at least as much.
	Highest int64
}

// Choose returns the newest snapshot with that name or ID or, without one, the latest. If that one cannot be
// used or trusted, it takes no older one: whoever can write to the storage must not choose the moment either.
func (a *Archive) Choose(ctx context.Context, name string, caution Caution) (Choice, error) {
	keyring, err := a.keyring(ctx)
	if err != nil {
		return Choice{}, err
	}
	s, err := a.shortlist(ctx, name)
	if err != nil {
		return Choice{}, err
	}
	j := judge{keyring: keyring, caution: caution}
	eligible := func(d Description) bool {
		return name != "" || !d.onlyByName() || d.Trust != Authentic && caution != AllowUnauthenticated
	}
	chosen, err := a.find(ctx, s.candidates.sorted(), eligible)
	switch of := cmp.Or(keyring.Cluster, "any cluster"); {
	case err != nil:
		return Choice{}, err
	case chosen != nil:
	case s.latest.key == "":
		return Choice{}, Unusable("the storage holds no snapshot of %s: check its prefix or path", of)
	case name == "":
		return Choice{}, Unusable("the storage holds only pre-restore or disputed snapshots of %s, which are restored by name: the newest is %s", of, s.latest.named().Name)
	default:
		return Choice{}, Unusable("the storage holds no snapshot %s of %s: the latest is %s", name, of, s.latest.named().Name)
	}
	if chosen.Trust == Unsigned && caution == AuthenticOrOlder {
		if j.firstSigned, err = a.firstSigned(ctx, s); err != nil {
			return Choice{}, err
		}
	}
	if objection := j.objection(*chosen); objection != "" {
		signed := slices.DeleteFunc(s.candidates.sorted(), func(f file) bool { return !f.mayBeSigned() })
		// The refusal stands whether or not another can be suggested.
		if other, _ := a.find(ctx, signed[:min(len(signed), maxSuggestions)], func(d Description) bool { return d.Trust == Authentic && eligible(d) }); other != nil {
			objection += ". The newest that is authentic is " + other.ID()
		}
		return Choice{}, Unusable("the snapshot %s cannot be used: %s", chosen.Name, objection)
	}
	recent, err := a.readDescriptions(ctx, s.recentFiles())
	return j.choice(*chosen, recent), err
}

func (j judge) choice(chosen Description, others []Description) Choice {
	choice := Choice{Description: chosen, Highest: chosen.Revision}
	for _, d := range others {
		if d.Trust == Authentic || chosen.Trust != Authentic && j.objection(d) == "" {
			choice.Highest = max(choice.Highest, d.Revision)
		}
	}
	return choice
}

// find returns the first description that fits, or nil. It reads few beyond that one.
func (a *Archive) find(ctx context.Context, files []file, fits func(Description) bool) (*Description, error) {
	for batch := range slices.Chunk(files, parallelRequests) {
		read, err := a.readDescriptions(ctx, batch)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(read, fits); i >= 0 {
			return &read[i], nil
		}
	}
	return nil, nil
}

// firstSigned is nil if none is signed.
func (a *Archive) firstSigned(ctx context.Context, s *shortlist) (*Description, error) {
	first, err := a.find(ctx, s.maybeSigned.sorted(), func(d Description) bool { return d.Trust != Unsigned })
	if first == nil && err == nil && s.maybeSigned.cut {
		err = a.tooMany()
	}
	return first, err
}

// judge decides which snapshots may be restored.
type judge struct {
	keyring     Keyring
	caution     Caution
	firstSigned *Description
}

// objection is empty for a snapshot that may be restored.
func (j judge) objection(d Description) string {
	const override = "set allowUnauthenticated if you know that nobody else has written it"
	switch {
	case d.Fault != "":
		return d.Fault
	case d.Trust == Authentic, j.caution == AllowUnauthenticated:
	case j.caution == OnlyAuthentic:
		return "it was authentic when the restore began, and is not now: put its key and its description back"
	case d.Trust == Unverified && !j.keyring.isFor(d.Cluster):
		return fmt.Sprintf("it says that it is of %q, and not of %s: move it back, or %s", d.Cluster, j.keyring.Cluster, override)
	case d.Trust == Unverified:
		return fmt.Sprintf("no key in %s has signed it: add the key, or %s", j.keyring.Places, override)
	case j.firstSigned != nil && !d.TakenAt.Before(j.firstSigned.TakenAt):
		return "it is not signed, though older ones are, so it may have been planted: delete it, or " + override
	}
	return ""
}
