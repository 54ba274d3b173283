package node_test

import (
	"slices"
	"testing"
	"time"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
)

func TestHealthSeesASlowClockAndADeadBootstrapPeer(t *testing.T) {
	simulate(t, testnet.Config{Peers: 3, Adjust: func(i int, c *node.Config) {
		if i == 2 {
			c.Now = func() time.Time { return time.Now().Add(-time.Hour) }
		}
	}}, func(w world) {
		health := func(i int) node.Health {
			h, err := w.Node(i).Health(w.t.Context())
			w.ok(err)
			return h
		}
		w.put(0, "k", "v")
		time.Sleep(time.Second)
		if h := health(1); h.Answered != 2 || h.Clock != (node.Clock{Publishers: 1}) || !slices.Equal(h.Bootstrap[0].Swarms, []string{"ringkad"}) {
			w.t.Fatalf("%+v", h)
		}
		if c := health(2).Clock; c.Ahead != 1 || c.Lead.Round(time.Minute) != time.Hour {
			w.t.Fatalf("%+v", c)
		}
		w.ok(w.Kill(0))
		if h := health(1); h.Answered != 1 || h.Bootstrap[0].Error == "" {
			w.t.Fatalf("%+v", h)
		}
	})
}
