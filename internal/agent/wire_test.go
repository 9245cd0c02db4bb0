package agent

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/errtext"
)

func FuzzReply(f *testing.F) {
	pin := `{"pin":"` + strings.Repeat("a", 64) + `",`
	for _, seed := range []string{
		"", "null", "[]", `{"error":"no\u0000\u202e"}`,
		pin + `"install":{"state":"Done","version":"3.6.18","warning":"a\r\nb"},"later":1}`,
		pin + `"install":{"version":"3.6\n"}}`,
		pin + `"diskFree":1,"transfer":{"token":"a\u0007","size":544,"received":512}}`,
		pin + `"etcd":{"state":"Stopped","error":"` + strings.Repeat("€", 2000) + "\xff" + `"}}`,
		pin + `"etcd":{"certificateExpiry":"9999-12-31T23:59:59-12:00"}}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, reply []byte) {
		texts := []string{parseRefusal(500, reply).Error()}
		if status, err := parseStatus(reply); err == nil {
			if _, err := json.Marshal(status); err != nil {
				t.Errorf("the status cannot be stored: %v", err)
			}
			texts = append(texts, status.Version, status.Pin, status.PostCommandsError, status.Etcd.Error, string(status.Etcd.State),
				status.Install.Error, status.Install.Warning, status.Install.Version, string(status.Install.State), status.Transfer.Token)
		}
		for _, text := range texts {
			if len(text) > errtext.MaxBytes || !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
				t.Errorf("%q is not fit for a status", text)
			}
		}
	})
}
