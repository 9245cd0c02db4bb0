package golden

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestOnlyNewKeysPass(t *testing.T) {
	g := NewWithT(t)
	released := []byte(`{"id": 9007199254740993, "list": [{"name": "a"}]}`)
	g.Expect(Kept(released, []byte(`{"id": 9007199254740993, "list": [{"name": "a", "more": 1}], "more": 1}`))).To(Succeed())
	for today, change := range map[string]string{
		`{"id": 9007199254740992, "list": [{"name": "a"}]}`:  ".id was",
		`{"id": 9007199254740993, "list": [{"title": "a"}]}`: ".list[0].name was a",
		`{"id": 9007199254740993, "list": []}`:               ".list was",
		`{"id": {}, "list": [{"name": "a"}]}`:                ".id was",
	} {
		g.Expect(Kept(released, []byte(today))).To(MatchError(ContainSubstring(change)))
	}
}
