// Package election is the Itai-Rodeh algorithm: it elects one leader on a
// one-way ring whose nodes know its size and have no names.
//
// Each node draws a random id and sends it round the ring. The greatest wins;
// those that tie for it draw again in a new phase. Tokens may be lost,
// duplicated and reordered, and there is still never a second leader.
//
// A Node is a state machine with no I/O, clock or goroutine. The caller must:
//   - give every election a fresh view, and never start a node twice in one;
//   - send each token that a Node returns to its successor, and hand a Node only
//     tokens from its predecessor;
//   - send Token again on a timer, in case it was lost;
//   - tell the others when a node has become the Leader;
//   - start a new view if that takes too long: a node that crashes breaks the ring.
package election

import "cmp"

// Token is the one message of an election.
type Token struct {
	// View names the election.
	View uint64
	// Phase and ID are the pair that its first sender drew.
	Phase uint32
	ID    uint64
	// Hop counts the links that it has crossed, the present one included.
	Hop uint32
	// Unique is cleared by a node that drew the same pair.
	Unique bool
}

// Role is how a node stands in an election.
type Role uint8

// The roles. Only an active node ever changes its role.
const (
	Active  Role = iota // it may still win
	Passive             // it has seen a greater pair, and only forwards
	Leader              // it has won
)

// Draw returns a random id. Any range of two or more ids works; with 64 bits
// a second phase is all but impossible.
type Draw func() uint64

// Node is one node's state in one election. It is a plain value, which can be
// copied and compared.
type Node struct {
	view  uint64
	size  uint32
	role  Role
	phase uint32
	id    uint64
}

// Start returns an active node of a ring of the given size, which is at least
// one. Send its Token before handing it any.
func Start(view uint64, size int, draw Draw) Node {
	return Node{view: view, size: uint32(size), phase: 1, id: draw()}
}

// Role returns how the node stands.
func (n Node) Role() Role { return n.role }

// Phase returns how many ids the node has drawn.
func (n Node) Phase() int { return int(n.phase) }

// Token returns the node's own token, and whether it should still be sent.
func (n Node) Token() (Token, bool) {
	return Token{View: n.view, Phase: n.phase, ID: n.id, Hop: 1, Unique: true}, n.role == Active
}

// Receive takes a token from the predecessor. It returns the node's next state,
// and, if send is true, a token for the successor.
func (n Node) Receive(t Token, draw Draw) (next Node, out Token, send bool) {
	if n.role == Leader || t.View != n.view || t.Hop < 1 || t.Hop > n.size {
		return n, Token{}, false
	}
	// Comparing phases first lets a token that has overtaken others end the
	// claims of all earlier phases.
	order := cmp.Or(cmp.Compare(t.Phase, n.phase), cmp.Compare(t.ID, n.id))
	if t.Hop == n.size {
		return n.home(t, order == 0, draw)
	}
	if n.role == Active {
		switch {
		case order < 0:
			return n, Token{}, false
		case order == 0:
			t.Unique = false
		default:
			n.role = Passive
		}
	}
	t.Hop++
	return n, t, true
}

// home handles a token that has been all the way round. Unless it carries the
// node's present claim, it is an old one, or a duplicate.
func (n Node) home(t Token, present bool, draw Draw) (next Node, out Token, send bool) {
	switch {
	case n.role != Active || !present:
		return n, Token{}, false
	case t.Unique:
		n.role = Leader
		return n, Token{}, false
	}
	n.phase, n.id = n.phase+1, draw()
	out, send = n.Token()
	return n, out, send
}
