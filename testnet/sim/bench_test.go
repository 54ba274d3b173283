package sim

import (
	"fmt"
	"testing"
)

func BenchmarkUsual(b *testing.B) {
	for _, peers := range []int{1000, 10_000, 100_000} {
		b.Run(fmt.Sprint(peers), func(b *testing.B) {
			for b.Loop() {
				if _, err := Run(b.Context(), Usual(peers), nil); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
