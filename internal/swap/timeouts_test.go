package swap

import (
	"errors"
	"strconv"
	"testing"
	"time"

	blocks "github.com/ipfs/go-block-format"
	"github.com/ipfs/go-cid"
)

// oweBlock has the first provider of p asked for a new block.
func oweBlock(p *plan, number int, now time.Time) cid.Cid {
	c := blocks.NewBlock([]byte(strconv.Itoa(number))).Cid()
	p.want(c, 1)
	p.sources[0].ask(p.wants[c], now)
	p.queue = nil
	return c
}

func TestAProviderIsDroppedJustAtItsTimeOuts(t *testing.T) {
	start := time.Unix(1_700_000_000, 0)
	for name, c := range map[string]struct {
		after        time.Duration
		sends, wrong bool
		why          error
	}{
		"no byte":        {after: 10 * time.Second, why: errSilent},
		"no whole block": {after: 10 * time.Minute, sends: true, why: errSlow},
		"no right block": {after: time.Second, sends: true, wrong: true, why: errLying},
	} {
		p := newPlan()
		p.add("provider")
		if oweBlock(p, 0, start); c.wrong {
			p.wrong("provider", start)
		}
		verdict := func(after time.Duration) error {
			if c.sends {
				p.heard("provider", 1, start.Add(after))
			}
			p.review(start.Add(after))
			return p.dropped["provider"].why
		}
		if before, at := verdict(c.after-1), verdict(c.after); before != nil || !errors.Is(at, c.why) {
			t.Errorf("%s: %v just before %v, and %v then", name, before, c.after, at)
		}
	}
}

func TestAProviderIsRacedAfter250msAndDroppedAtItsEighthLoss(t *testing.T) {
	p, now := newPlan(), time.Unix(1_700_000_000, 0)
	p.add("slow")
	p.add("idle")
	for loss := 1; loss <= 8; loss++ {
		c := oweBlock(p, loss, now)
		raced := func(after time.Duration) bool {
			p.review(now.Add(after))
			return p.source("idle").owes[c] != nil
		}
		const wait = 250 * time.Millisecond
		if before, at := raced(wait-1), raced(wait); before || !at {
			t.Fatalf("race %d has begun: %t just before %v, %t then", loss, before, wait, at)
		}
		now = now.Add(wait)
		p.got("idle", c, now)
		p.review(now)
		if why := p.dropped["slow"].why; errors.Is(why, errSlow) != (loss == 8) {
			t.Fatalf("after %d losses: %v", loss, why)
		}
	}
}
