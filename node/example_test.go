package node_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"

	"github.com/ringkad/ringkad/node"
)

func Example() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output: hello, from 2 copies
}

func run(ctx context.Context) error {
	loopback := []ma.Multiaddr{ma.StringCast("/ip4/127.0.0.1/udp/0/quic-v1")}
	first, err := node.New(ctx, node.Config{Listen: loopback})
	if err != nil {
		return err
	}
	defer first.Close()
	second, err := node.New(ctx, node.Config{Listen: loopback, Bootstrap: []peer.AddrInfo{first.AddrInfo()}})
	if err != nil {
		return err
	}
	defer second.Close()

	receipt, err := second.Publish(ctx, "greeting", []byte("hello"), node.TTL(time.Hour))
	if err != nil {
		return err
	}
	entry, err := first.Lookup(ctx, "greeting", node.By(second.ID()))
	if err != nil {
		return err
	}
	fmt.Printf("%s, from %d copies\n", entry.Value, receipt.Copies)
	return nil
}
