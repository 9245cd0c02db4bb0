package measure

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestASampleShowsItsMedianAndRange(t *testing.T) {
	g, seconds := NewWithT(t), Unit{Decimals: 1, Suffix: " s"}
	g.Expect(Sample{2}.Show(seconds)).To(Equal("2.0 s"))
	g.Expect(Sample{9, 1, 2}.Show(seconds)).To(Equal("2.0 s (1.0-9.0)"))
	g.Expect(Sample{9, 1, 3, 2}.Show(seconds)).To(Equal("2.5 s (1.0-9.0)"))
}
