package main

import (
	"bytes"
	"context"
	"io"
	"os"

	"filippo.io/age"
	"github.com/pkg/errors"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/runtime"
	kerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/capi-etcd/cluster-api-provider-etcd/cmd/kubectl-etcd/internal/objects"
)

const maxKeyFileBytes = 1 << 20

// readKeyFile takes UTF-8, or UTF-16 as PowerShell writes it.
func readKeyFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxKeyFileBytes+1))
	if len(text) > maxKeyFileBytes {
		return nil, errors.Errorf("%s has more than %d MiB, so it is no file of keys", path, maxKeyFileBytes>>20)
	}
	return text, err
}

func readIdentities(path string) ([]age.Identity, error) {
	if path == "" {
		return nil, nil
	}
	text, err := readKeyFile(path)
	if err != nil {
		return nil, errors.WithMessage(err, "--identity")
	}
	// Its error would quote the file.
	if identities, err := age.ParseIdentities(bytes.NewReader(text)); err == nil {
		return identities, nil
	}
	return nil, errors.Errorf("--identity: %s is not what age-keygen writes: each key is a line that begins with AGE-SECRET-KEY-, and has no spaces", path)
}

// loadDecoder rewords the errors that would quote the file, with its keys.
func loadDecoder(ctx context.Context, path string) (objects.Decoder, error) {
	decoder, err := objects.NewDecoder(ctx, path)
	for cause := err; cause != nil; cause = errors.Unwrap(cause) {
		if runtime.IsMissingKind(cause) || runtime.IsMissingVersion(cause) {
			return decoder, errors.Errorf("%s lacks its kind or its apiVersion: give the API server's EncryptionConfiguration", path)
		}
	}
	var all kerrors.Aggregate
	var invalid *field.Error
	if errors.As(err, &all) && errors.As(all.Errors()[0], &invalid) {
		return decoder, errors.Errorf("%s: %s: %s", invalid.Field, invalid.Type, invalid.Detail)
	}
	return decoder, err
}
