package task

import (
	"slices"
	"testing"
	"time"

	"github.com/ringkad/ringkad/internal/bubble"
)

func TestWindowsEndWhenFullOrWhenTheInputPauses(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		read := 0
		items := func(yield func(int) bool) {
			for _, weight := range []int{1, 2, 9, 1, 0, 1, 1, 1, 1} {
				if read++; weight == 0 {
					time.Sleep(time.Minute)
				} else if !yield(weight) {
					return
				}
			}
		}
		got := slices.Collect(Windows(t.Context(), items, 3, func(weight int) int { return weight }))
		if want := [][]int{{1, 2}, {9}, {1}, {1, 1, 1}, {1}}; !slices.EqualFunc(got, want, slices.Equal) {
			t.Fatalf("got %v after reading %d, want %v", got, read, want)
		}
	})
}
