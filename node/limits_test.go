package node_test

import (
	"strings"
	"testing"
	"time"

	record "github.com/libp2p/go-libp2p-record"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/protocol"
	"github.com/ringkad/ringkad/testnet"
)

type anyRecord struct{}

func (anyRecord) Validate(string, []byte) error        { return nil }
func (anyRecord) Select(string, [][]byte) (int, error) { return 0, nil }

func TestArgumentsAtAndPastTheirLimits(t *testing.T) {
	simulate(t, testnet.Config{Peers: 2, Adjust: func(_ int, c *node.Config) { c.Validators = map[string]record.Validator{"any": anyRecord{}} }}, func(w world) {
		for name, try := range map[string]func(over int) error{
			"ttl": func(over int) error { return w.tryPut(0, "k", "v", node.TTL(10*365*day+time.Duration(over))) },
			"id": func(over int) error {
				_, err := w.Node(0).Add(w.t.Context(), "count", 1, node.ID(strings.Repeat("i", 256+over)))
				return err
			},
			"record": func(over int) error { return w.Node(0).PutValue(w.t.Context(), "/any/k", make([]byte, 64<<10+over)) },
		} {
			if at, past := try(0), try(1); at != nil || past == nil {
				w.t.Errorf("%s: %v at the limit, %v past it", name, at, past)
			}
		}
	})
}

// Values of up to 4 KiB ride in replies, and a read takes 16 pages of those.
func TestAReadOfAllPublishersTakesFourMiB(t *testing.T) {
	simulate(t, testnet.Config{Peers: 1}, func(w world) {
		h := w.stranger()
		defer h.Close()
		size := w.junk("k", "", 4096).Entry.Size()
		perPage := (protocol.PageBytes + size - 1) / size
		for left := 16 * perPage; left > 0; left -= 16 {
			calls := make([]protocol.Call, 16)
			for i := range calls {
				calls[i] = w.junk("k", "", 4096)
			}
			w.askAsClient(h, 0, protocol.Bundle{Calls: calls})
		}
		if all, err := w.Node(0).LookupAll(w.t.Context(), "k"); err != nil || len(all) != 16*perPage {
			w.t.Fatal(len(all), err)
		}
		w.put(0, "k", strings.Repeat("v", 4096))
		if err := w.tryGet(0, "k"); err == nil || !strings.Contains(err.Error(), "name one") {
			w.t.Fatal(err)
		}
		w.expect(0, "k", strings.Repeat("v", 4096), node.By(w.Node(0).ID()))
	})
}
