package node_test

import (
	"context"
	"fmt"
	"log"
	"slices"

	ma "github.com/multiformats/go-multiaddr"

	"github.com/ringkad/ringkad/node"
)

// alone returns a swarm of one.
func alone(ctx context.Context) *node.Node {
	n, err := node.New(ctx, node.Config{Listen: []ma.Multiaddr{ma.StringCast("/ip4/127.0.0.1/udp/0/quic-v1")}})
	if err != nil {
		log.Fatal(err)
	}
	return n
}

func ExampleNode_Batch() {
	ctx := context.Background()
	n := alone(ctx)
	defer n.Close()

	for result := range n.Batch(ctx, slices.Values([]node.Op{
		{Verb: node.Put, Key: "greeting", Value: []byte("hello")},
		{Verb: node.Get, Key: "greeting"},
		{Verb: node.Del, Key: "farewell"},
	})) {
		fmt.Printf("%q %v\n", result.Entry.Value, result.Err)
	}
	// Output:
	// "" <nil>
	// "hello" <nil>
	// "" routing: not found
}

func ExampleNode_Add() {
	ctx := context.Background()
	n := alone(ctx)
	defer n.Close()

	for _, delivery := range []string{"monday", "tuesday", "tuesday"} {
		if _, err := n.Add(ctx, "stock", 12, node.ID(delivery)); err != nil {
			log.Println(err)
		}
	}
	stock, err := n.Lookup(ctx, "stock")
	fmt.Println(stock.Count, err)
	// Output: 24 <nil>
}

func ExampleNode_Range() {
	ctx := context.Background()
	n := alone(ctx)
	defer n.Close()

	for _, service := range []string{"web-1", "db-2", "db-1"} {
		if _, err := n.Publish(ctx, "services", []byte("up"), node.Subkey(service)); err != nil {
			log.Println(err)
		}
	}
	for entry, err := range n.Range(ctx, "services", node.Span{Prefix: "db-"}) {
		fmt.Printf("%s %s %v\n", entry.Subkey, entry.Value, err)
	}
	// Output:
	// db-1 up <nil>
	// db-2 up <nil>
}

func ExampleNode_Watch() {
	ctx := context.Background()
	n := alone(ctx)
	defer n.Close()

	for event, err := range n.Watch(ctx, "config", node.Span{}) {
		if err == nil && event.Change == node.Synced {
			_, err = n.Publish(ctx, "config", []byte("debug=on"))
		}
		if err != nil || event.Change == node.Stored {
			fmt.Printf("%s %s %v\n", event.Change, event.Value, err)
			break
		}
	}
	// Output: put debug=on <nil>
}
