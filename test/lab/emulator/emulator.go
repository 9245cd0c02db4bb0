// Package emulator runs fake-gcs-server and Azurite on loopback addresses.
package emulator

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/proc"
)

func start(ctx context.Context, cmd *exec.Cmd, dir, address string) (*proc.Process, error) {
	cmd.Dir = dir
	process, err := proc.Start(cmd, filepath.Join(dir, filepath.Base(cmd.Path)+".log"))
	if err != nil {
		return nil, errors.WithMessage(err, "starting an emulator, which make test installs")
	}
	err = process.Await(ctx, func() error {
		conn, err := net.Dial("tcp", address)
		if err == nil {
			err = conn.Close()
		}
		return err
	})
	if err != nil {
		process.Kill()
	}
	return process, err
}

func newName() string { return "bucket-" + strings.ToLower(rand.Text()[:10]) }

// GCS keeps its objects in memory. It takes any token, and has a service beside it that gives them out.
type GCS struct {
	Endpoint string
	// KeyFile is a service account's, and names that service.
	KeyFile []byte

	process *proc.Process
	tokens  *httptest.Server
}

// StartGCS runs the program in tools at address. The caller closes it.
func StartGCS(ctx context.Context, tools, dir, address string) (*GCS, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	s := &GCS{Endpoint: "http://" + address}
	host, port, _ := strings.Cut(address, ":")
	cmd := exec.Command(filepath.Join(tools, "fake-gcs-server"), "-scheme=http", "-backend=memory", "-host="+host, "-port="+port, "-external-url="+s.Endpoint, "-log-level=error")
	cmd.Env = []string{}
	if s.process, err = start(ctx, cmd, dir, address); err != nil {
		return nil, err
	}
	s.tokens = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"access_token": "token", "token_type": "Bearer", "expires_in": 3600}`)
	}))
	s.KeyFile, err = json.Marshal(map[string]string{
		"type": "service_account", "client_email": "backup@project.example", "token_uri": s.tokens.URL,
		"private_key": string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
	})
	return s, errors.WithStack(err)
}

// CreateBucket makes one with a new name, and with versioning.
func (s *GCS) CreateBucket(ctx context.Context) (string, error) {
	name := newName()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.Endpoint+"/storage/v1/b", strings.NewReader(`{"name": "`+name+`", "versioning": {"enabled": true}}`))
	if err != nil {
		return "", errors.WithStack(err)
	}
	response, err := new(http.Transport).RoundTrip(request)
	if err != nil {
		return "", errors.WithStack(err)
	}
	if _ = response.Body.Close(); response.StatusCode != http.StatusOK {
		return "", errors.Errorf("creating a bucket: %s", response.Status)
	}
	return name, nil
}

// Close ends it.
func (s *GCS) Close() {
	s.process.Kill()
	s.tokens.Close()
}

// Azure keeps its blobs in memory, and checks the signature of every request.
type Azure struct {
	*azblob.Client
	Endpoint, Account, Key string

	process *proc.Process
}

// StartAzure runs the program in tools at address. The caller closes it.
func StartAzure(ctx context.Context, tools, dir, address string) (*Azure, error) {
	s := &Azure{Account: "backups", Endpoint: "http://" + address + "/backups", Key: base64.StdEncoding.EncodeToString([]byte(rand.Text()))}
	key, err := azblob.NewSharedKeyCredential(s.Account, s.Key)
	if err == nil {
		s.Client, err = azblob.NewClientWithSharedKeyCredential(s.Endpoint, key, nil)
	}
	if err != nil {
		return nil, errors.WithStack(err)
	}
	host, port, _ := strings.Cut(address, ":")
	cmd := exec.Command(filepath.Join(tools, "azurite/node_modules/.bin/azurite-blob"),
		"--blobHost", host, "--blobPort", port, "--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent")
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "AZURITE_ACCOUNTS=" + s.Account + ":" + s.Key}
	s.process, err = start(ctx, cmd, dir, address)
	return s, err
}

// CreateBucket makes a container with a new name.
func (s *Azure) CreateBucket(ctx context.Context) (string, error) {
	name := newName()
	_, err := s.CreateContainer(ctx, name, nil)
	return name, errors.WithStack(err)
}

// Close ends it.
func (s *Azure) Close() { s.process.Kill() }
