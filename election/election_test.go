package election

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// ring is nodes and the tokens on their way to each.
type ring struct {
	nodes    []Node
	inbox    [][]Token
	receive  rules
	draw     func(node int) uint64
	messages int
}

func newRing(size int, receive rules, draw func(node int) uint64) *ring {
	r := &ring{nodes: make([]Node, size), inbox: make([][]Token, size), receive: receive, draw: draw}
	for i := range size {
		r.nodes[i] = Start(1, size, func() uint64 { return draw(i) })
		r.resend(i)
	}
	return r
}

func (r *ring) resend(i int) {
	t, send := r.nodes[i].Token()
	r.send(i, t, send)
}

func (r *ring) send(from int, t Token, send bool) {
	if to := (from + 1) % len(r.nodes); send {
		r.inbox[to], r.messages = append(r.inbox[to], t), r.messages+1
	}
}

// deliver hands node i the token at the given place in its inbox.
func (r *ring) deliver(i, place int) {
	t := r.inbox[i][place]
	r.inbox[i] = slices.Delete(r.inbox[i], place, place+1)
	next, out, send := r.receive(r.nodes[i], t, func() uint64 { return r.draw(i) })
	r.nodes[i] = next
	r.send(i, out, send)
}

// drain delivers in order on each link until no token is left.
func (r *ring) drain() {
	for busy := true; busy; {
		busy = false
		for i := range r.nodes {
			for ; len(r.inbox[i]) > 0; busy = true {
				r.deliver(i, 0)
			}
		}
	}
}

func scripted(draws ...[]uint64) func(int) uint64 {
	return func(node int) (id uint64) {
		id, draws[node] = draws[node][0], draws[node][1:]
		return id
	}
}

const a, b, c = 0, 1, 2

// If C were still active in the second phase, it would swallow both tokens.
func TestLoserOfATieDoesNotSwallowTheNextPhase(t *testing.T) {
	r := newRing(3, Node.Receive, scripted([]uint64{3, 1, 2}, []uint64{3, 1, 1}, []uint64{2}))
	if r.drain(); r.nodes[a].Role() != Leader || r.nodes[a].Phase() != 3 || r.nodes[c].Role() != Passive {
		t.Fatalf("%+v", r.nodes)
	}
}

func TestOvertakingTokenElectsNoSecondLeader(t *testing.T) {
	run := func(receive rules) int {
		r := newRing(3, receive, scripted([]uint64{1, 2}, []uint64{1, 1}, []uint64{1, 3}))
		for _, step := range [][2]int{
			{b, 0}, {c, 1}, {a, 0}, {a, 0}, // A's token returns flagged, and A draws 2
			{b, 0}, {b, 0}, {c, 2}, // B and C forward that
			{c, 1}, // C's old token returns flagged; a C that is still active draws 3
		} {
			r.deliver(step[0], step[1])
		}
		r.deliver(a, len(r.inbox[a])-1) // whatever C sent last overtakes
		r.drain()
		return leaders(r.nodes)
	}
	naive := func(n Node, t Token, draw Draw) (Node, Token, bool) {
		next, out, send := n.Receive(t, draw)
		if next.role == Passive {
			next.role = Active
		}
		return next, out, send
	}
	if got, without := run(Node.Receive), run(naive); got != 1 || without != 2 {
		t.Fatalf("%d leaders, and %d if nodes stay active; want 1 and 2", got, without)
	}
}

func TestStrayTokensAreDropped(t *testing.T) {
	n := Start(1, 3, func() uint64 { return 5 })
	for _, stray := range []Token{{View: 2, Phase: 9, Hop: 1}, {View: 1, Phase: 9, Hop: 4}, {View: 1, Phase: 9}, {View: 1, Phase: 1, ID: 6, Hop: 3, Unique: true}} {
		if next, _, send := n.Receive(stray, nil); next != n || send {
			t.Errorf("%+v had an effect", stray)
		}
	}
}

func TestResendingElectsALeaderOnABadNetwork(t *testing.T) {
	for seed := range uint64(300) {
		random, size := rand.New(rand.NewPCG(seed, 0)), 1+int(seed%8)
		r := newRing(size, Node.Receive, func(int) uint64 { return random.Uint64N(3) })
		for steps := 0; leaders(r.nodes) == 0; steps++ {
			i := random.IntN(size)
			switch luck := random.IntN(10); {
			case steps > 1_000_000:
				t.Fatalf("seed %d: no leader", seed)
			case len(r.inbox[i]) == 0:
				if luck == 0 {
					r.resend(i)
				}
			case luck == 0:
				r.inbox[i] = r.inbox[i][1:]
			case luck == 1:
				r.inbox[i] = append(r.inbox[i], r.inbox[i][0])
			default:
				r.deliver(i, random.IntN(len(r.inbox[i])))
			}
		}
		if r.drain(); leaders(r.nodes) != 1 {
			t.Fatalf("seed %d: %+v", seed, r.nodes)
		}
	}
}

// The expected figures are those of an independent model of the same rules.
func TestMeanCost(t *testing.T) {
	for _, want := range []struct {
		size, runs                     int
		phases, messages, wideMessages float64
	}{{3, 50_000, 1.68, 10.2, 5.5}, {8, 20_000, 1.49, 32.1, 21.7}, {16, 10_000, 1.46, 74.2, 54.1}, {64, 5000, 1.42, 381.5, 303.9}} {
		random := rand.New(rand.NewPCG(1, uint64(want.size)))
		mean := func(ids uint64) (phases, messages float64) {
			for range want.runs {
				r := newRing(want.size, Node.Receive, func(int) uint64 { return random.Uint64N(ids) })
				r.drain()
				leader := slices.IndexFunc(r.nodes, func(n Node) bool { return n.Role() == Leader })
				phases, messages = phases+float64(r.nodes[leader].Phase()), messages+float64(r.messages)
			}
			return phases / float64(want.runs), messages / float64(want.runs)
		}
		phases, messages := mean(uint64(want.size))
		_, wide := mean(math.MaxUint64)
		t.Logf("%d nodes: %.2f phases and %.1f messages; %.1f with 64-bit ids", want.size, phases, messages, wide)
		off := max(math.Abs(phases/want.phases-1), math.Abs(messages/want.messages-1), math.Abs(wide/want.wideMessages-1))
		if n := float64(want.size); off > 0.02 || phases >= math.E*n/(n-1) {
			t.Errorf("want %+v", want)
		}
	}
}
