package repair

import (
	"fmt"
	"testing"
	"time"

	"github.com/ringkad/ringkad/internal/bubble"
	"github.com/ringkad/ringkad/kbucket"
)

func TestOnlyAFullStoreMakesEveryKeyAGap(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var g gaps
		key, other := kbucket.PositionOf("k"), kbucket.PositionOf("other")
		g.add(&key, "a", true)
		if !g.has(&key, "a") || !g.has(&key, "") || g.has(&key, "b") || g.has(&other, "a") {
			t.Fatal("a gap is not one publisher's under one key")
		}
		for i := range maxGaps {
			g.add(new(kbucket.PositionOf(fmt.Sprint(i))), "", true)
		}
		if g.has(&other, "") || len(g.seen) != maxGaps {
			t.Fatalf("a flood left %d gaps, or one for every key", len(g.seen))
		}
		if g.add(&other, "a", false); !g.has(&key, "b") {
			t.Fatal("a gap that found no room was forgotten")
		}
		for range 2 {
			time.Sleep(gapLife / 2)
			g.add(&other, "a", true)
		}
		if g.has(&key, "a") || !g.has(&other, "a") {
			t.Fatal("new gaps keep old ones alive, or old ones keep new ones out")
		}
	})
}
