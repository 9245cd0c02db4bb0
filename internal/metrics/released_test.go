package metrics

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

// Each line of the file is a series of the first release's scrape, and then its labels. make lint runs this too.
func TestTheReleasesMetricsKeepTheirLabels(t *testing.T) {
	g, labels := NewWithT(t), labelsByMetric(t)
	for line := range strings.Lines(string(read(g, "internal/metrics/testdata/v0.1.0/series.txt"))) {
		words := strings.Fields(line)
		g.Expect(labels).To(HaveKeyWithValue(words[0], ContainElements(words[1:])), "the labels of %s", words[0])
	}
}
