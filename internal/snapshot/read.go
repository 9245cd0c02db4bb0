package snapshot

import (
	"cmp"
	"context"
	"encoding/hex"
	"io"
	"sync"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"
	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot/trailer"
)

const (
	// maxWindow lets a snapshot be compressed again by the zstd program, at any level short of --ultra.
	maxWindow     = 8 << 20
	chooseAnother = "choose another snapshot"
)

// Read streams the plain snapshot. The trailer comes only once all of it is verified, so that a receiver
// which gets d.Size bytes has a whole snapshot. The archive must stay open meanwhile.
func (a *Archive) Read(ctx context.Context, d Description) (io.ReadCloser, error) {
	if d.Fault != "" {
		return nil, Unusable("%s", d.Fault)
	}
	stored, err := a.download(ctx, d)
	if err != nil {
		return nil, err
	}
	compressed, err := a.decrypt(ctx, d, stored)
	if err != nil {
		stored.close()
		return nil, err
	}

	return piped(stored.cancel, func(to io.Writer) error {
		defer stored.close()
		return stored.classify(decode(to, compressed, d))
	}), nil
}

// piped returns what fill writes. Closing it calls cancel, and waits for fill.
func piped(cancel func(), fill func(io.Writer) error) io.ReadCloser {
	content, pipe := io.Pipe()
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		pipe.CloseWithError(fill(pipe))
	}()
	return &reader{Reader: content, close: sync.OnceFunc(func() {
		_ = content.Close()
		cancel()
		<-finished
	})}
}

func (a *Archive) decrypt(ctx context.Context, d Description, stored *download) (io.Reader, error) {
	if !d.Encrypted {
		return stored, nil
	}
	identities, err := a.keys.Identities(ctx)
	if err != nil {
		return nil, err
	}
	compressed, err := a.openEncrypted(stored, d.dataKey(), identities)
	if err != nil && !errors.Is(err, ErrUnusable) {
		return nil, stored.classify(err)
	}
	return compressed, err
}

// openEncrypted's error matches ErrUnusable if the key is missing. Any other is for damage.
func (a *Archive) openEncrypted(stored io.Reader, key string, identities []age.Identity) (io.Reader, error) {
	place := cmp.Or(a.IdentityPlace, "encryption.identitySecretName")
	if len(identities) == 0 {
		return nil, Unusable("%s is encrypted: set %s, and give it the private key", a.url+key, place)
	}
	compressed, err := age.Decrypt(stored, identities...)
	switch {
	case errors.As(err, new(*age.NoIdentityMatchError)):
		return nil, Unusable("no key in %s decrypts %s: add the key that it was encrypted to", place, a.url+key)
	case err != nil:
		return nil, errors.New("its age header is not valid")
	}
	return compressed, nil
}

func decode(to io.Writer, compressed io.Reader, d Description) error {
	plain, err := zstd.NewReader(compressed, zstd.WithDecoderMaxWindow(maxWindow), zstd.WithDecoderConcurrency(2))
	if err != nil {
		return err
	}
	defer plain.Close()
	seen := trailer.NewHasher()
	if _, err := io.CopyBuffer(io.MultiWriter(seen, to), io.LimitReader(plain, d.Size-trailer.Size), make([]byte, 256<<10)); err != nil {
		return err
	}
	// Asking for one byte more reaches the end, where zstd and age make their own checks.
	if _, err := io.Copy(seen, io.LimitReader(plain, trailer.Size+1)); err != nil {
		return err
	}
	switch {
	case seen.Written() != d.Size:
		return errors.Errorf("it does not hold the %d bytes that its description states", d.Size)
	case !seen.Matches():
		return errors.New("it does not match its SHA-256 trailer")
	case hex.EncodeToString(seen.Trailer()) != d.Trailer:
		return errors.New("it is not the snapshot that its description states")
	}
	_, err = to.Write(seen.Trailer())
	return err
}

type reader struct {
	io.Reader
	close func()
}

func (r *reader) Close() error {
	r.close()
	return nil
}
