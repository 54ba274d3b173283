package member

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"

	"github.com/ringkad/ringkad/kbucket"
)

type namedHost struct{ host.Host }

func (namedHost) ID() peer.ID { return "self" }

func TestSparesFillATablesBudgetToTheByte(t *testing.T) {
	// A table charges a spare for its slot, and for its address with its framing.
	const spareBytes, slotBytes, framing = 2048, 208, 5
	addrOf := func(over int) [][]byte {
		return [][]byte{ma.StringCast("/dns4/" + strings.Repeat("a", spareBytes-slotBytes-framing+over)).Bytes()}
	}
	self, now, addr := kbucket.PositionOf("self"), time.Unix(1_700_000_000, 0), addrOf(0)
	for wholeSwarm, budget := range map[bool]int{false: 2 << 20, true: 64 << 20} {
		m := Member{config: Config{Host: namedHost{}, WholeSwarm: wholeSwarm}}
		table := kbucket.New(&self, m.overlayConfig("peers", savedOverlay{}).Table)
		spares := make([]*kbucket.Contact, budget/spareBytes)
		for i := range spares {
			spares[i] = kbucket.NewRawContact(peer.ID(strconv.Itoa(i)), addr, false)
		}
		// In this order the table moves nothing to make room.
		slices.SortFunc(spares, func(a, b *kbucket.Contact) int { return bytes.Compare(a.Position()[:], b.Position()[:]) })
		for _, c := range spares {
			table.Heard(c, now)
		}
		at := table.Known(now)
		table.Heard(kbucket.NewRawContact(spares[0].ID(), addrOf(1), false), now)
		if past := table.Known(now); at != len(spares) || past != len(spares)-1 {
			t.Errorf("of %d spares it keeps %d in %d bytes, and %d if they take one more", len(spares), at, budget, past)
		}
	}
}
