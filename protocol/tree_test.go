package protocol

import (
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/ringkad/ringkad/kbucket"
)

func testErrands(tb testing.TB) (signed []*SignedErrand) {
	tb.Helper()
	for _, e := range []Errand{
		{Kind: Broadcast, Scope: testContact().Position().Prefix(5), Topic: "news", Message: []byte("hello")},
		{Kind: Census},
		{Kind: Search, Text: "two words", Limit: 3},
	} {
		e.Sent, e.Nonce = epoch(), 7
		s, err := e.Sign(DefaultSwarm, testKey())
		if err != nil {
			tb.Fatal(err)
		}
		signed = append(signed, s)
	}
	return signed
}

func testTreeReply() TreeReply {
	id := testContact().ID()
	return TreeReply{Done: true, Next: []*kbucket.Contact{testContact()}, Share: 0.125, Tally: Tally{
		Servers: 1, Missed: 0.25, Messages: 2, Throttled: 3, Polls: 4, Entries: 5,
		Bytes: Load{7, 6, id}, Requests: Load{9.5, 8.5, id}, Hits: []Hit{{id, "name", "detail"}},
	}}
}

func TestTreeMessagesSurviveTheWire(t *testing.T) {
	for _, e := range testErrands(t) {
		for _, want := range []TreeRequest{{Errand: e, ID: e.ID, Depth: kbucket.MaxPrefixBits, Walk: true}, {ID: e.ID, Depth: 3}} {
			if got, err := DecodeTreeRequest(body(t, want.Frame(Public))); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v, %v; want %+v", got, err, want)
			}
		}
	}
	if _, err := DecodeTreeRequest(body(t, TreeRequest{Depth: kbucket.MaxPrefixBits + 1}.Frame(Public))); !errors.Is(err, ErrMalformed) {
		t.Errorf("a depth past the limit: %v", err)
	}
	want := testTreeReply()
	if got, err := DecodeTreeReply(body(t, want.Frame(Loopback)), Loopback); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestAnErrandIsBoundToItsSwarmAndEveryByte(t *testing.T) {
	e := testErrands(t)[0]
	if e.Origin != testContact().ID() || !e.Authentic(DefaultSwarm) || e.Authentic("other") {
		t.Fatal("the errand is not authentic in exactly its own swarm")
	}
	for i := range e.signed {
		changed := append([]byte{}, e.signed...)
		changed[i] ^= 1
		if forged, err := decodeErrand(changed, e.signature); err == nil && forged.Authentic(DefaultSwarm) {
			t.Errorf("byte %d is not signed", i)
		}
	}
	if e.signature, _ = testKey().Sign(signingInput(DefaultSwarm, e.signed)); e.Authentic(DefaultSwarm) {
		t.Error("an entry's signature passes for an errand's")
	}
}

// Sign decodes what it made, so this tries the decoder's checks.
func TestErrandLimits(t *testing.T) {
	for name, errand := range map[string]func(over int) Errand{
		"message": func(over int) Errand {
			return Errand{Kind: Broadcast, Topic: "t", Message: make([]byte, MaxMessage+over)}
		},
		"topic": func(over int) Errand { return Errand{Kind: Broadcast, Topic: strings.Repeat("t", MaxLabel+over)} },
		"text":  func(over int) Errand { return Errand{Kind: Search, Text: strings.Repeat("t", MaxLabel+over), Limit: 1} },
		"words": func(over int) Errand {
			return Errand{Kind: Search, Text: strings.Repeat("t ", MaxWords+over), Limit: 1}
		},
		"hits":    func(over int) Errand { return Errand{Kind: Search, Text: "t", Limit: MaxHits + over} },
		"no hits": func(over int) Errand { return Errand{Kind: Search, Text: "t", Limit: 1 - over} },
		"kind":    func(over int) Errand { return Errand{Kind: Search + ErrandKind(over), Text: "t", Limit: 1} },
	} {
		_, at := errand(0).Sign(DefaultSwarm, testKey())
		if _, past := errand(1).Sign(DefaultSwarm, testKey()); at != nil || !errors.Is(past, ErrMalformed) {
			t.Errorf("%s: %v at the limit, and %v past it", name, at, past)
		}
	}
}

func TestAbsurdTalliesAreTamed(t *testing.T) {
	decode := func(tally Tally) (Tally, error) {
		reply, err := DecodeTreeReply(body(t, TreeReply{Tally: tally}.Frame(Public)), Public)
		return reply.Tally, err
	}
	id := testContact().ID()
	got, err := decode(Tally{Servers: -1, Missed: math.NaN(), Bytes: Load{math.Inf(1), -1, id}})
	if want := (Tally{Servers: maxAmount, Missed: 1, Bytes: Load{maxAmount, 0, id}}); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	var hits []Hit
	for range MaxHits + 1 {
		hits = append(hits, Hit{id, "n", ""})
	}
	if _, err := decode(Tally{Hits: hits[:MaxHits]}); err != nil {
		t.Error(err)
	}
	for _, bad := range [][]Hit{hits, {{"no id", "n", ""}}, {{id, "\x1b[2J", ""}}, {{id, "n", "\xff"}}} {
		if _, err := decode(Tally{Hits: bad}); !errors.Is(err, ErrMalformed) {
			t.Errorf("%d hits like %q: %v", len(bad), bad[0], err)
		}
	}
}

func FuzzTreeRequest(f *testing.F) {
	for _, e := range testErrands(f) {
		f.Add(TreeRequest{Errand: e, Depth: 2}.Frame(Loopback))
		f.Add(TreeRequest{ID: e.ID}.Frame(Loopback))
	}
	fuzzFrames(f, DecodeTreeRequest)
}

func FuzzTreeReply(f *testing.F) {
	f.Add(testTreeReply().Frame(Loopback))
	fuzzFrames(f, func(b []byte) (TreeReply, error) { return DecodeTreeReply(b, LAN) })
}
