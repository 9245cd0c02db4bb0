package controllers

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	. "github.com/onsi/gomega"
)

func TestEveryReasonAndConditionIsDocumented(t *testing.T) {
	g := NewWithT(t)
	manual, err := os.ReadFile("../docs/conditions.md")
	g.Expect(err).NotTo(HaveOccurred())
	declaration := regexp.MustCompile(`(?:Reason|Condition) += "(\w+)"`)
	files, err := filepath.Glob("../internal/*/reason.go")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(files).To(ContainElement("../internal/plan/reason.go"))
	for _, file := range append(files, "../api/v1beta1/names.go", "../api/bootstrap/v1beta1/etcdadmconfig.go") {
		source, err := os.ReadFile(file)
		g.Expect(err).NotTo(HaveOccurred())
		matches := declaration.FindAllStringSubmatch(string(source), -1)
		g.Expect(matches).NotTo(BeEmpty(), file)
		for _, match := range matches {
			if !regexp.MustCompile("`" + match[1] + "`").Match(manual) {
				t.Errorf("docs/conditions.md does not explain %s", match[1])
			}
		}
	}
}
