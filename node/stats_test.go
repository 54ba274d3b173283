package node_test

import (
	"strings"
	"testing"
	"time"

	"github.com/ringkad/ringkad/node"
)

func TestStats(t *testing.T) {
	const client = 10
	simulate(t, withClient(client+1), func(w world) {
		w.put(0, "small", "v")
		w.put(0, "large", strings.Repeat("v", 1000))
		time.Sleep(5 * time.Second)
		var total, most int64
		for i := range client {
			stored := w.Node(i).Status().Stored
			total, most = total+stored, max(most, stored)
		}
		for _, origin := range []int{0, client} {
			s, err := w.Node(origin).Stats(w.t.Context())
			w.ok(err)
			if s.Estimate != client || s.Servers != client || !s.Complete() || s.Entries != 16 ||
				s.Bytes.Total != float64(total) || s.Bytes.Most != float64(most) || w.Node(w.Number(s.Bytes.Peer)).Status().Stored != most ||
				s.Requests.Total <= s.Requests.Most || s.Requests.Total > client*s.Requests.Most {
				t.Errorf("from %d: %+v", origin, s)
			}
		}
		w.isolate(client)
		_, err := w.Node(client).Stats(w.t.Context())
		w.is(err, node.ErrIncomplete)
		_, err = w.Node(client).Stats(w.t.Context())
		w.is(err, node.ErrCutOff)
	})
}
