package index_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/ringkad/ringkad/internal/bubble"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/node/index"
	"github.com/ringkad/ringkad/testnet"
)

func TestANameHasUpTo256Bytes(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		network := testnet.NewSimnet(testnet.Link{})
		defer network.Close()
		swarm, err := testnet.Start(t.Context(), testnet.Config{Peers: 1, Network: network})
		ok(t, err)
		defer swarm.Close()
		longest := strings.Repeat("n", 256)
		x, err := index.Open(swarm.Node(0), index.Config{Name: longest})
		ok(t, err)
		putAll(t, x, []string{longest})
		if _, err := index.Open(swarm.Node(0), index.Config{Name: longest + "n"}); !errors.Is(err, node.ErrInvalid) {
			t.Fatal(err)
		}
	})
}
