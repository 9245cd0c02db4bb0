package metrics

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/pkg/errors"
	"sigs.k8s.io/yaml"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/prerequisite"
)

func read(g Gomega, path string) []byte {
	text, err := os.ReadFile(filepath.Join("..", "..", path))
	g.Expect(err).NotTo(HaveOccurred())
	return text
}

// promtool runs the unit tests in tests.yaml, which is one of the files.
func promtool(t *testing.T, files map[string][]byte) {
	t.Helper()
	_, err := exec.LookPath("promtool")
	prerequisite.Require(t, errors.WithMessage(err, "it is in Debian's package prometheus"))
	cmd := exec.CommandContext(t.Context(), "promtool", "test", "rules", "tests.yaml")
	cmd.Dir = t.TempDir()
	for name, text := range files {
		NewWithT(t).Expect(os.WriteFile(filepath.Join(cmd.Dir, name), text, 0o600)).To(Succeed())
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	g := NewWithT(t)
	var rule struct{ Spec json.RawMessage }
	g.Expect(yaml.Unmarshal(read(g, "config/monitoring/alerts.yaml"), &rule)).To(Succeed())
	promtool(t, map[string][]byte{"rules.yaml": rule.Spec, "tests.yaml": read(g, "config/monitoring/alerts_test.yaml")})
}

var (
	alertName = regexp.MustCompile(`alert: (\w+)`)
	selector  = regexp.MustCompile(prefix + `(\w+)(?:\{(.*?)\})?`)
	matcher   = regexp.MustCompile(`(\w+)(?:=|!=|=~)\\?"([^"\\]*)`)
)

// labelsByMetric is what a real scrape has.
func labelsByMetric(t *testing.T) map[string][]string {
	s := newScene(t, "")
	s.fill()
	labels := map[string][]string{}
	for _, sample := range s.scrape("") {
		parts := selector.FindStringSubmatch(prefix + sample)
		labels[parts[1]] = []string{"instance"} // Prometheus adds it
		for _, label := range matcher.FindAllStringSubmatch(parts[2], -1) {
			labels[parts[1]] = append(labels[parts[1]], label[1])
		}
	}
	return labels
}

func TestOnlyRealMetricsAndLabelsAreUsed(t *testing.T) {
	g, labels := NewWithT(t), labelsByMetric(t)
	values := map[string][]string{"condition": shownConditions, "status": {"true", "false", "unknown"}, "operation": {string(create), string(rollout)}}
	for _, file := range []string{"alerts.yaml", "alerts_test.yaml", "dashboard.json"} {
		uses := selector.FindAllStringSubmatch(string(read(g, "config/monitoring/"+file)), -1)
		g.Expect(uses).NotTo(BeEmpty())
		for _, use := range uses {
			g.Expect(labels).To(HaveKey(use[1]), file)
			for _, label := range matcher.FindAllStringSubmatch(use[2], -1) {
				g.Expect(labels[use[1]]).To(ContainElement(label[1]), "%s: %s", file, use[0])
				if allowed := values[label[1]]; allowed != nil {
					g.Expect(allowed).To(ContainElement(label[2]), "%s: %s", file, use[0])
				}
			}
		}
	}
}

func TestEverythingIsDocumentedAndEveryAlertIsTested(t *testing.T) {
	g := NewWithT(t)
	manual, tests := string(read(g, "docs/monitoring.md")), string(read(g, "config/monitoring/alerts_test.yaml"))
	var missing []string
	for name := range labelsByMetric(t) {
		if name = regexp.MustCompile(`_(bucket|sum|count)$`).ReplaceAllString(name, ""); !strings.Contains(manual, "`"+prefix+name+"`") {
			missing = append(missing, name)
		}
	}
	for _, alert := range alertName.FindAllStringSubmatch(string(read(g, "config/monitoring/alerts.yaml")), -1) {
		if !strings.Contains(manual, "`"+alert[1]+"`") || !strings.Contains(tests, "alertname: "+alert[1]+"\n") {
			missing = append(missing, alert[1])
		}
	}
	g.Expect(missing).To(BeEmpty())
}

func TestEveryPanelShowsSomethingOfARealScrape(t *testing.T) {
	s := newScene(t, "")
	s.fill()
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	s.Expect(json.Unmarshal(read(s, "config/monitoring/dashboard.json"), &dashboard)).To(Succeed())
	s.Expect(dashboard.Panels).NotTo(BeEmpty())

	tests := []string{"tests:", "- interval: 1m", "  input_series:"}
	for _, sample := range s.scrape("") {
		series, value, _ := strings.Cut(sample, " ")
		tests = append(tests, fmt.Sprintf("  - {series: %q, values: %s+0x2}", prefix+series, value))
	}
	tests = append(tests, "  promql_expr_test:")
	// Without its fallback, a count of nothing is nothing.
	chosen := strings.NewReplacer("$namespace", "ns", "$etcd_cluster", "prod", " or vector(0)", "")
	for _, panel := range dashboard.Panels {
		s.Expect(panel.Targets).NotTo(BeEmpty())
		for _, target := range panel.Targets {
			tests = append(tests, fmt.Sprintf("  - {expr: %q, eval_time: 2m, exp_samples: [{value: 1}]}", "count("+chosen.Replace(target.Expr)+") > bool 0"))
		}
	}
	promtool(t, map[string][]byte{"tests.yaml": []byte(strings.Join(tests, "\n"))})
}
