package node_test

import (
	"context"
	"fmt"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
)

func ExampleNode_Broadcast() {
	ctx := context.Background()
	swarm, err := testnet.Start(ctx, testnet.Config{Peers: 3})
	if err != nil {
		panic(err)
	}
	defer swarm.Close()

	messages, err := swarm.Node(2).Listen(ctx, "news")
	if err != nil {
		panic(err)
	}
	reach, err := swarm.Node(0).Broadcast(ctx, "news", []byte("hello"), node.BroadcastOptions{})
	if err != nil {
		panic(err)
	}
	for message, err := range messages {
		if err != nil {
			panic(err)
		}
		fmt.Printf("%s, to %d servers\n", message.Data, reach.Servers)
		break
	}
	// Output: hello, to 3 servers
}

func ExampleNode_Query() {
	ctx := context.Background()
	swarm, err := testnet.Start(ctx, testnet.Config{Peers: 3})
	if err != nil {
		panic(err)
	}
	defer swarm.Close()

	if err := swarm.Node(2).AddName("Holiday Photos 2024", "ask Ada"); err != nil {
		panic(err)
	}
	found, err := swarm.Node(0).Query(ctx, "photos holiday", node.QueryOptions{})
	if err != nil {
		panic(err)
	}
	for _, hit := range found.Hits {
		fmt.Printf("%s (%s), on peer %d\n", hit.Name, hit.Detail, swarm.Number(hit.Peer))
	}
	// Output: Holiday Photos 2024 (ask Ada), on peer 2
}

func ExampleNode_Stats() {
	ctx := context.Background()
	swarm, err := testnet.Start(ctx, testnet.Config{Peers: 3})
	if err != nil {
		panic(err)
	}
	defer swarm.Close()

	stats, err := swarm.Node(0).Stats(ctx)
	if err != nil {
		panic(err)
	}
	fmt.Printf("%d servers in %.0f%% of the keyspace\n", stats.Servers, 100*stats.Coverage)
	// Output: 3 servers in 100% of the keyspace
}
