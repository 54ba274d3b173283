package election

import "testing"

// rules is Node.Receive, or a version of it with a rule taken out.
type rules func(Node, Token, Draw) (Node, Token, bool)

// world is a ring and every token ever sent on each link. Any of them may
// arrive at any time, any number of times or never, which is all that loss,
// duplication, reordering and resending can do.
type world struct {
	nodes [4]Node
	sent  [4]uint64 // towards each node, a bit for each possible token
}

type search struct {
	size, ids, phases int
	receive           rules
	tokens            []Token
	bits              map[Token]uint64
	seen              map[world]bool
	mostLeaders       int
}

func explore(size, ids, phases int, receive rules) *search {
	s := &search{size: size, ids: ids, phases: phases, receive: receive, bits: map[Token]uint64{}, seen: map[world]bool{}}
	for i := range phases * ids * size * 2 {
		t := Token{Unique: i%2 == 0, Hop: uint32(1 + i/2%size), ID: uint64(i / 2 / size % ids), Phase: uint32(1 + i/2/size/ids)}
		s.tokens, s.bits[t] = append(s.tokens, t), 1<<i
	}
	s.start(world{}, 0)
	return s
}

func (s *search) start(w world, i int) {
	if i == s.size {
		s.visit(w)
		return
	}
	for id := range uint64(s.ids) {
		w.nodes[i] = Start(0, s.size, func() uint64 { return id })
		t, _ := w.nodes[i].Token()
		w.sent[(i+1)%s.size] = s.bits[t]
		s.start(w, i+1)
	}
}

// successors returns the worlds after each delivery, with each draw.
func (s *search) successors(w world) (all []world) {
	for i := range s.size {
		for bit, t := range s.tokens {
			for id, drew := 0, w.sent[i]>>bit&1 == 1; drew && id < s.ids; id++ {
				drew = false
				node, out, send := s.receive(w.nodes[i], t, func() uint64 { drew = true; return uint64(id) })
				next := w
				if next.nodes[i] = node; send {
					next.sent[(i+1)%s.size] |= s.bits[out]
				}
				if next != w && node.Phase() <= s.phases {
					all = append(all, next)
				}
			}
		}
	}
	return all
}

// visit first makes every delivery that changes no node. A token more on a link
// never rules anything out, so that loses no behaviour.
func (s *search) visit(w world) {
	for before := (world{}); before != w; {
		before = w
		for _, next := range s.successors(w) {
			for i := 0; next.nodes == w.nodes && i < s.size; i++ {
				w.sent[i] |= next.sent[i]
			}
		}
	}
	if s.seen[w] || s.mostLeaders > 1 {
		return
	}
	s.seen[w] = true
	s.mostLeaders = max(s.mostLeaders, leaders(w.nodes[:s.size]))
	for _, next := range s.successors(w) {
		s.visit(next)
	}
}

func leaders(nodes []Node) (n int) {
	for _, node := range nodes {
		if node.Role() == Leader {
			n++
		}
	}
	return n
}

func TestNoScheduleElectsTwoLeaders(t *testing.T) {
	for _, c := range [][3]int{{1, 2, 2}, {2, 3, 3}, {3, 3, 3}, {4, 2, 2}} {
		s := explore(c[0], c[1], c[2], Node.Receive)
		if t.Logf("%d nodes, %d ids, %d phases: %d states", c[0], c[1], c[2], len(s.seen)); s.mostLeaders != 1 {
			t.Errorf("%v: up to %d leaders", c, s.mostLeaders)
		}
	}
}

// staysActive forwards a token of a later phase, but does not give up its claim.
func staysActive(n Node, t Token, draw Draw) (Node, Token, bool) {
	next, out, send := n.Receive(t, draw)
	if t.Phase > n.phase {
		next.role = n.role
	}
	return next, out, send
}

func TestSearchFindsTwoLeadersWhenARuleIsRemoved(t *testing.T) {
	for name, broken := range map[string]rules{
		"a greater pair makes a node passive": func(n Node, t Token, draw Draw) (Node, Token, bool) {
			next, out, send := n.Receive(t, draw)
			if next.role == Passive {
				next.role = Active
			}
			return next, out, send
		},
		"so does a later phase": staysActive,
		"an equal pair clears unique": func(n Node, t Token, draw Draw) (Node, Token, bool) {
			next, out, send := n.Receive(t, draw)
			out.Unique = out.Unique || t.Unique
			return next, out, send
		},
		"a smaller pair is dropped": func(n Node, t Token, draw Draw) (Node, Token, bool) {
			next, out, send := n.Receive(t, draw)
			if !send && n.role != Passive && t.Hop < n.size {
				out, send = t, true
				out.Hop++
			}
			return next, out, send
		},
	} {
		if explore(3, 3, 3, broken).mostLeaders < 2 {
			t.Errorf("no fault found without the rule that %s", name)
		}
	}
}
