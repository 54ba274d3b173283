package election_test

import (
	"fmt"
	"math/rand/v2"

	"github.com/ringkad/ringkad/election"
)

func Example() {
	const size, view = 5, 1
	random := rand.New(rand.NewPCG(5, 1))
	draw := func() uint64 { return random.Uint64N(size) } // few ids, to see a tie

	type delivery struct {
		to    int
		token election.Token
	}
	var inFlight []delivery
	nodes := make([]election.Node, size)
	for i := range nodes {
		nodes[i] = election.Start(view, size, draw)
		token, _ := nodes[i].Token()
		inFlight = append(inFlight, delivery{(i + 1) % size, token})
	}
	for ; len(inFlight) > 0; inFlight = inFlight[1:] {
		d := inFlight[0]
		next, token, send := nodes[d.to].Receive(d.token, draw)
		if nodes[d.to] = next; send {
			inFlight = append(inFlight, delivery{(d.to + 1) % size, token})
		}
	}
	for i, n := range nodes {
		if n.Role() == election.Leader {
			fmt.Printf("node %d leads, in phase %d\n", i, n.Phase())
		}
	}
	// Output: node 0 leads, in phase 2
}
