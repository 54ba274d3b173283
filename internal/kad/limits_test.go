package kad

import (
	"log/slog"
	"net/netip"
	"strconv"
	"testing"

	"github.com/ringkad/ringkad/internal/bubble"
	"github.com/ringkad/ringkad/internal/transport"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
	"github.com/ringkad/ringkad/storage"
)

func TestAReplyListsProvidersUpToItsLimits(t *testing.T) {
	for name, c := range map[string]struct {
		limit int
		ipOf  func(i int) [4]byte
	}{
		"in all":        {256, func(i int) [4]byte { return [4]byte{byte(128 + i>>8), byte(i), 0, 1} }},
		"of one subnet": {16, func(i int) [4]byte { return [4]byte{128, 0, 0, byte(i)} }},
	} {
		bubble.Test(t, func(t *testing.T) {
			store, err := storage.Open(storage.Config{})
			if err != nil {
				t.Fatal(err)
			}
			defer store.Close()
			d := New(Config{Store: store, Log: slog.New(slog.DiscardHandler)})
			defer d.Close()
			for count := 1; count <= c.limit+1; count++ {
				key := kbucket.PositionOf(strconv.Itoa(count))
				from := transport.Remote{ID: protocol.IDOf(key[:]), IP: netip.AddrFrom4(c.ipOf(count))}
				provider := kbucket.NewRawContact(from.ID, [][]byte{kbucket.AppendEndpoint(nil, netip.AddrPortFrom(from.IP, 4001))}, false)
				if _, err := d.answer(from, &protocol.KadMessage{Type: protocol.AddProvider, Key: "k", Providers: []*kbucket.Contact{provider}}); err != nil {
					t.Fatal(err)
				} else if count < c.limit {
					continue
				}
				answer, err := d.answer(transport.Remote{ID: "asker"}, &protocol.KadMessage{Type: protocol.GetProviders, Key: "k"})
				reply, ok := answer.(*protocol.KadMessage)
				if err != nil || !ok {
					t.Fatal(answer, err)
				} else if len(reply.Providers) != c.limit {
					t.Errorf("%s: it lists %d of %d providers", name, len(reply.Providers), count)
				}
			}
		})
	}
}
