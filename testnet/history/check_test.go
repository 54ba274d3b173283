package history

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

// script reads operations such as "0 put a 1-2": peer, verb, value or "none", and
// seconds. Further words set the outcome or a mark. Sequences follow the values' letters.
func script(t *testing.T, text string) (ops []Op) {
	for line := range strings.SplitSeq(text, ";") {
		op := Op{Key: "k", Outcome: Done}
		if _, err := fmt.Sscanf(strings.TrimSpace(line), "%d %s %s %d-%d", &op.Peer, &op.Verb, &op.Value, &op.Start, &op.End); err != nil {
			t.Fatal(line, err)
		}
		op.Start, op.End, op.Sequence = op.Start*time.Second, op.End*time.Second, uint64(op.Value[0])
		if op.Value == "none" {
			op.Outcome, op.Value, op.Sequence = None, "", 0
		}
		for _, word := range strings.Fields(line)[4:] {
			switch word {
			case "ttl":
				op.TTL = 10 * time.Second
			case "audit":
				op.Audit = true
			case "marked":
				op.Stale = true
			case "restarted":
				op.Life++
			default:
				op.Outcome, op.Sequence = Outcome(word), 0
			}
		}
		ops = append(ops, op)
	}
	return ops
}

func kinds(findings []Finding) (found []Kind) {
	for _, f := range findings {
		found = append(found, f.Kind)
	}
	return found
}

func TestEachPromise(t *testing.T) {
	// Membership changes from 100 to 200 s, and peer 9 is cut off from 120 to 180 s.
	for text, want := range map[string]Kind{
		"0 put a 1-2; 1 get a 3-4":                                  "",
		"0 put a 1-2; 1 get none 3-4":                               Stale,
		"0 put a 1-3; 1 get none 3-4":                               "",
		"0 put a 1-2; 1 put b 3-4; 2 get a 5-6":                     Stale,
		"0 put a 1-2; 1 put b 3-6; 2 get a 5-7":                     "",
		"0 put a 1-2; 1 put b 3-4 uncertain; 2 get a 5-6":           "",
		"0 put a 1-2; 1 put b 3-4 uncertain; 2 get b 50-51":         "",
		"0 put a 1-2; 1 put b 3-4 failed; 2 get b 5-6":              Phantom,
		"0 put b 1-2; 1 put a 3-4; 2 get b 5-6":                     Stale, // a later write with a lower sequence
		"0 put a 1-4; 1 put b 2-3; 2 get a 5-6":                     Stale, // overlapping writes have one winner
		"1 get a 1-2":                                               Phantom,
		"1 get a 1-2; 0 put a 3-4":                                  Phantom,
		"0 put a 1-2; 1 del b 3-4; 2 get none 5-6":                  "",
		"0 put a 1-2; 1 del b 3-4; 2 get a 5-6":                     Stale,
		"1 del a 1-2; 0 put b 3-4; 2 get none 5-6":                  Stale,
		"0 put a 1-2; 1 del none 110-111; 2 get none 300-301 audit": Lagging,
		"0 put a 1-2; 1 del none 3-4":                               Stale,
		"0 put a 1-2; 1 del b 3-4 failed; 2 get none 5-6":           Stale,
		"0 put a 1-2; 1 del b 3-4 uncertain; 2 get none 5-6":        "",
		"0 put a 1-2; 2 get none 3-4; 1 del b 5-6":                  Stale,
		"0 put a 1-2 ttl; 1 get none 9-10":                          Stale,
		"0 put a 1-2 ttl; 1 get none 10-11; 1 get a 11-12":          "",
		"0 put a 1-2 ttl; 1 get a 13-14":                            Expired,
		"0 put a 1-2 ttl; 0 put b 3-4; 1 get none 20-21":            Stale,
		"0 put a 1-2; 1 get none 110-111":                           Lagging,
		"0 put a 1-2; 1 get none 201-202":                           Stale,
		"0 put a 1-2; 1 put b 3-4; 2 get a 5-6 marked":              Lagging,
		"0 put a 1-2; 0 get none 110-111":                           Regressed,
		"0 put a 1-2; 0 get none 110-111 restarted":                 Lagging,
		"0 put a 1-2; 1 put b 3-9; 2 get b 4-5; 2 get a 6-7":        Regressed,
		"0 put a 1-2; 1 put b 3-9; 2 get b 4-5; 3 get a 6-7":        "", // it is not linearizable
		"0 put a 1-2; 1 get none 110-111 audit":                     Lost,
		"0 put a 1-2; 1 get a 300-301 audit failed":                 Lost,
		"0 put a 1-2 uncertain; 1 get none 300-301 audit":           "",
		"9 put a 130-131":                                           Overclaimed,
		"9 get none 130-131":                                        Overclaimed,
		"0 put a 1-2; 9 get a 130-131":                              Overclaimed,
		"0 put a 1-2; 9 get a 130-131 marked; 9 put b 1-132 failed": "",
		"9 put a 119-121; 9 put b 179-181":                          "",
	} {
		got := kinds(Check(History{
			Ops: script(t, text), Unstable: []Span{{100 * time.Second, 200 * time.Second}},
			Isolations: []Isolation{{Span{120 * time.Second, 180 * time.Second}, 9}},
		}))
		if want == "" && len(got) > 0 || want != "" && !slices.Equal(got, []Kind{want}) {
			t.Errorf("%s: found %q, want %q", text, got, want)
		}
	}
}

func TestCopiesMustAgree(t *testing.T) {
	for want, copies := range map[string][]Copy{
		"[]": {{0, 7, false}, {1, 7, false}},
		"[{diverged k of its 2 closest servers, peer 0 has no value}]":       {{0, 0, false}, {1, 7, false}},
		"[{diverged k of its 2 closest servers, peer 1 has an older value}]": {{0, 7, false}, {1, 6, false}},
		"[{diverged k of its 1 closest servers, peer 0 was not reached}]":    {{0, 0, true}},
	} {
		if got := fmt.Sprint(Check(History{Holdings: []Holding{{Key: "k", Copies: copies}}})); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// atomic returns operations that overlap, on a register that takes each at one moment.
func atomic(random *rand.Rand) (ops []Op) {
	var held Op
	var expires time.Duration
	for now := time.Duration(100); now < 400; now++ {
		op := Op{Key: "k", Peer: random.IntN(3), Start: now - time.Duration(random.IntN(9)), End: now + time.Duration(random.IntN(9)), Outcome: Done}
		live := held.Verb == Put && (held.TTL == 0 || now < expires)
		switch op.Verb = []Verb{Put, Get, Get, Del}[random.IntN(4)]; {
		case op.Verb != Put && !live:
			op.Outcome = None
		case op.Verb == Get:
			op.Value, op.Sequence = held.Value, held.Sequence
		default:
			if op.Sequence = uint64(now); op.Verb == Put {
				op.Value, op.TTL = now.String(), time.Duration(random.IntN(2)*random.IntN(9))
			}
			if held, expires = op, now+op.TTL; random.IntN(5) == 0 {
				op.Outcome, op.Sequence, op.End = Uncertain, 0, op.Start
			}
		}
		ops = append(ops, op)
	}
	return ops
}

func TestCorrectRegisterIsNeverBlamedAndAnOldValueAlwaysIs(t *testing.T) {
	for seed := range uint64(300) {
		ops := atomic(rand.New(rand.NewPCG(seed, 0)))
		if found := Check(History{Ops: ops}); len(found) > 0 {
			t.Fatalf("seed %d: %v", seed, found)
		}
		first := ops[slices.IndexFunc(ops, func(op Op) bool { return op.Verb == Put })]
		late := Op{Verb: Get, Key: "k", Peer: 7, Start: 500, End: 501, Outcome: Done, Value: first.Value, Sequence: first.Sequence}
		if found := Check(History{Ops: append(ops, late)}); len(found) != 1 {
			t.Fatalf("seed %d: a read of the first value gives %v", seed, found)
		}
	}
}
