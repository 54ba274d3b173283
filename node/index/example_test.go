package index_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/node/index"
	"github.com/ringkad/ringkad/testnet"
)

func Example() {
	ctx := context.Background()
	swarm, err := testnet.Start(ctx, testnet.Config{Peers: 2})
	if err != nil {
		log.Fatal(err)
	}
	defer swarm.Close()

	users, _ := index.Open(swarm.Node(0), index.Config{Name: "users"}) // fails only for a bad name
	for _, name := range []string{"carol", "anna", "ben", "anders"} {
		if _, err := users.Put(ctx, name, []byte(name+"@example.org"), 0); err != nil {
			log.Println(err)
		}
	}
	for item, err := range users.Range(ctx, node.Span{Prefix: "an"}) {
		fmt.Printf("%s %s %v\n", item.Key, item.Value, err)
	}
	// Output:
	// anders anders@example.org <nil>
	// anna anna@example.org <nil>
}
