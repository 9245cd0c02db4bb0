package status

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestAGrowingDatabaseCausesFewWrites(t *testing.T) {
	shown := map[int64]bool{}
	for size := int64(0); size <= 8<<30; size += 1 << 20 {
		if rounded := coarse(size); rounded < size || rounded > size+max(16<<20, size/8) {
			t.Fatalf("%d is shown as %d", size, rounded)
		}
		shown[coarse(size)] = true
	}
	NewWithT(t).Expect(len(shown)).To(BeNumerically("<=", 64))
}
