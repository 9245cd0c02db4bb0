package snapshot

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"slices"
	"strings"

	"github.com/pkg/errors"
)

// listingTries lets a store whose listings lag catch up.
const listingTries = 4

// Verify reads a snapshot back, whole. It needs no key to decrypt: it compares the stored bytes with those that were sent.
func (a *Archive) Verify(ctx context.Context, d Description) error {
	if err := a.verifyData(ctx, d); err != nil {
		return err
	}
	return a.verifyDescription(ctx, d)
}

func (a *Archive) verifyData(ctx context.Context, d Description) error {
	sum := sha256.New()
	stored, err := a.download(ctx, d)
	if err == nil {
		defer stored.close()
		_, err = io.CopyBuffer(sum, stored, make([]byte, 256<<10))
	}
	if err == nil && hex.EncodeToString(sum.Sum(nil)) != d.StoredSHA256 {
		err = stored.damaged(errors.New("its SHA-256 differs"))
	}
	// Damage is final for a restore, but another upload may fare better.
	if fault := (lostError{}); errors.As(err, &fault) {
		return errors.Errorf("the store does not give back what it was sent: %s", fault.what)
	}
	return errors.WithMessage(err, "checking the upload")
}

// verifyDescription finds the snapshot as a restore would.
func (a *Archive) verifyDescription(ctx context.Context, d Description) error {
	for try := 1; ; try++ {
		found, err := a.describe(ctx, d.ID(), 0, func(named Description) bool { return named.ID() == d.ID() })
		switch {
		case err != nil:
			return errors.WithMessage(err, "checking the upload")
		case len(found) > 0 && found[0] == d:
			return nil
		case len(found) > 0:
			return errors.Errorf("the store does not give back what it was sent: %s differs", a.url+d.ID()+descriptionSuffix)
		case try == listingTries:
			return errors.Errorf("the store does not list what it was sent: %s is missing", a.url+d.ID()+descriptionSuffix)
		}
		if err := sleep(ctx, a.timeouts.reconnect/16); err != nil {
			return err
		}
	}
}

// Stored tells for each of the locations that lie in this archive whether its data and its description are still there.
// With one that the listing lacks, it asks again by name, unless it is among those known to be gone.
func (a *Archive) Stored(ctx context.Context, locations, knownGone []string) (map[string]bool, error) {
	asked, listed := map[string]bool{}, map[string]bool{}
	for _, location := range locations {
		if f, ours := parseKey(strings.TrimPrefix(location, a.url)); ours {
			asked[f.key], asked[f.id()+descriptionSuffix] = true, true
		}
	}
	err := a.walk(ctx, "", 0, func(f file) {
		if asked[f.key] {
			listed[f.key] = true
		}
	})
	if err != nil {
		return nil, err
	}
	stored := map[string]bool{}
	for _, location := range locations {
		key, inside := strings.CutPrefix(location, a.url)
		f, ours := parseKey(key)
		if !inside || !ours {
			continue
		}
		there := true
		for _, key := range []string{f.id() + descriptionSuffix, key} {
			switch {
			case !there, listed[key]:
			case slices.Contains(knownGone, location):
				there = false
			default:
				if there, err = a.exists(ctx, key); err != nil {
					return nil, err
				}
			}
		}
		stored[location] = there
	}
	return stored, nil
}

func (a *Archive) exists(ctx context.Context, key string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, a.timeouts.stall)
	defer cancel()
	_, err := a.bucket.Attributes(ctx, key)
	if err != nil && !a.store.missing(err) {
		return false, a.fault("looking for", key, err)
	}
	return err == nil, nil
}
