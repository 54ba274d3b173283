package kbucket

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"
)

func epoch() time.Time { return time.Unix(1_700_000_000, 0) }

func contact(id string, addrs ...string) *Contact {
	parsed := []ma.Multiaddr{ma.StringCast("/ip4/127.0.0.1/udp/1/quic-v1")}
	for _, addr := range addrs {
		parsed = append(parsed, ma.StringCast(addr))
	}
	return NewContact(peer.ID(id), parsed)
}

// fixture is a table, and a source of contacts for any of its buckets.
type fixture struct {
	*Table
	random *rand.Rand
}

func newFixture(config Config) fixture {
	self := PositionOf("self")
	return fixture{New(&self, config), rand.New(rand.NewPCG(1, 2))}
}

func (f fixture) inBucket(i int) *Contact { return contact(KeyInBucket(&f.self, i, f.random)) }

func (f fixture) see(bucket int, ip string) (*Contact, bool) {
	c, from := f.inBucket(bucket), netip.Addr{}
	if ip != "" {
		from = netip.MustParseAddr(ip)
	}
	return c, f.Seen(c, Sighting{At: epoch(), From: from})
}

func (f fixture) isMember(c *Contact) bool { return slices.Contains(f.Closest(c.Position(), 1), c) }

func TestPositionsMatchTheSpecification(t *testing.T) {
	id, err := peer.Decode("12D3KooWLU2znyJMtDiHArqAGbZn8CgUGp92kxDBtefftEEaHSZS")
	if got := NewContact(id, nil).Position().String(); err != nil || got != "e43d28f0996557c0d5571d75c62a57a59d7ac1d30a51ecedcdb9d5e4afa56100" {
		t.Fatal(got, err)
	}
}

// listed walks the table, and checks its bounds.
func (f fixture) listed(t *testing.T, seed uint64) (members, seeds []*Contact) {
	spareBytes := 0
	for _, b := range f.buckets {
		if len(b.members) > K {
			t.Fatalf("seed %d: a bucket has %d members", seed, len(b.members))
		}
		for _, s := range b.members {
			members, seeds = append(members, s.contact), append(seeds, s.contact)
		}
		for _, s := range b.spares {
			if spareBytes += s.bytes(); s.failures == 0 {
				seeds = append(seeds, s.contact)
			}
		}
	}
	if spareBytes != f.spareBytes || spareBytes > f.config.SpareBytes || f.Known(epoch()) != len(seeds) {
		t.Fatalf("seed %d: spares take %d bytes, counted as %d", seed, spareBytes, f.spareBytes)
	}
	return members, seeds
}

func TestClosestAgreesWithSortingEverything(t *testing.T) {
	for seed := range uint64(20) {
		f, random := newFixture(Config{SpareBytes: 100_000}), rand.New(rand.NewPCG(seed, 0))
		for range random.IntN(3000) {
			c := contact(fmt.Sprint(random.IntN(2000)))
			switch random.IntN(5) {
			case 0:
				f.Failed(c, epoch())
			case 1:
				f.Heard(c, epoch())
			default:
				f.Seen(c, Sighting{At: epoch()})
			}
		}
		members, seeds := f.listed(t, seed)
		for _, key := range []string{"self", "1", "a", "b", KeyInBucket(&f.self, 7, random), KeyInBucket(&f.self, 13, random)} {
			target := PositionOf(key)
			distance := func(c *Contact) *big.Int {
				return new(big.Int).Xor(new(big.Int).SetBytes(c.position[:]), new(big.Int).SetBytes(target[:]))
			}
			slices.SortFunc(members, func(a, b *Contact) int { return distance(a).Cmp(distance(b)) })
			if n := 1 + random.IntN(50); !slices.Equal(f.Closest(&target, n), members[:min(n, len(members))]) {
				t.Fatalf("seed %d: wrong %d closest to %q", seed, n, key)
			}
			slices.SortFunc(seeds, func(a, b *Contact) int { return distance(a).Cmp(distance(b)) })
			if n := 1 + random.IntN(100); !slices.Equal(f.Seeds(&target, n, epoch()), seeds[:min(n, len(seeds))]) {
				t.Fatalf("seed %d: wrong %d seeds for %q", seed, n, key)
			}
		}
	}
}

func TestReplacementWaitsUntilAMemberFails(t *testing.T) {
	f := newFixture(Config{})
	first, _ := f.see(0, "")
	for range K - 1 {
		f.see(0, "")
	}
	replacement, admitted := f.see(0, "")
	hearsay := f.inBucket(0)
	f.Heard(hearsay, epoch().Add(time.Minute))
	if admitted || f.isMember(replacement) {
		t.Fatal("a member that answers was displaced")
	}
	if !f.Failed(first, epoch()) || f.isMember(first) || !f.isMember(replacement) || f.isMember(hearsay) {
		t.Fatal("the replacement that had answered did not take the failed member's place")
	}
	if !slices.Equal(f.Lost(K), []*Contact{first}) {
		t.Fatal("the failed member is not remembered")
	}
}

func TestHearsaySeedsLookupsButOverrulesNothing(t *testing.T) {
	f := newFixture(Config{SpareBytes: 4 * (slotBytes + 13)})
	lost, _ := f.see(0, "")
	f.Failed(lost, epoch())
	f.Heard(contact(string(lost.id), "/ip4/10.0.0.1/udp/1/quic-v1"), epoch())
	var last *Contact
	for i := range 50 {
		last = f.inBucket(0)
		f.Heard(last, epoch().Add(time.Duration(i)))
	}
	if s := f.Standing(lost.Position()); s.Contact != lost || !s.Suspect {
		t.Fatalf("hearsay changed a lost contact to %+v", s)
	}
	if seeds := f.Seeds(last.Position(), K, epoch()); len(seeds) != 3 || seeds[0] != last || f.Len() != 0 {
		t.Fatalf("got %d seeds and %d members, want the 3 latest and none", len(seeds), f.Len())
	}
	if len(f.Seeds(last.Position(), K, epoch().Add(2*SpareLife))) != 0 {
		t.Fatal("old hearsay still seeds lookups")
	}
	if f.Forget(epoch().Add(2 * SpareLife)); f.spareBytes != slotBytes+13 || len(f.Lost(K)) != 1 {
		t.Fatalf("%d bytes are left, want those of the lost contact alone", f.spareBytes)
	}
}

func TestAFloodInOneRegionEmptiesNoOther(t *testing.T) {
	f := newFixture(Config{SpareBytes: 300 * (slotBytes + 13)})
	flooded := f.inBucket(0).Position().Prefix(4)
	var honest []*Contact
	for i := 0; len(honest) < 200; i++ {
		if c := f.inBucket(i % 3); !flooded.Contains(c.Position()) {
			f.Heard(c, epoch())
			honest = append(honest, c)
		}
	}
	for i := range 3000 {
		f.Heard(contact(flooded.Key(f.random)), epoch().Add(time.Duration(i)))
	}
	if kept := len(slices.DeleteFunc(honest, func(c *Contact) bool { return f.Standing(c.Position()).Contact == nil })); kept < 180 {
		t.Fatalf("only %d of 200 are left", kept)
	}
}

func TestAMentionKeepsAReplacementFresh(t *testing.T) {
	f := newFixture(Config{})
	for range K {
		f.see(0, "")
	}
	replacement, _ := f.see(0, "")
	f.Heard(replacement, epoch().Add(SpareLife))
	if !slices.Equal(f.Seeds(replacement.Position(), 1, epoch().Add(SpareLife)), []*Contact{replacement}) {
		t.Fatal("it is no seed")
	}
}

func TestEndpointsAgreeWithMultiaddr(t *testing.T) {
	for text, want := range map[string]string{
		"/ip4/1.2.3.4/udp/4001/quic-v1": "1.2.3.4:4001", "/ip6/2001:db8::1/udp/9/quic-v1": "[2001:db8::1]:9",
		"/ip4/1.2.3.4/tcp/4001": "", "/ip4/1.2.3.4/udp/1/quic-v1/webtransport": "", "/ip4/1.2.3.4/udp/1/quic-v1/p2p-circuit": "",
		"/ip4/1.2.3.4/udp/1/quic": "", "/dns4/a/udp/1/quic-v1": "",
	} {
		raw := ma.StringCast(text).Bytes()
		if got, ok := EndpointOf(raw); ok != (want != "") || ok && (got.String() != want || !slices.Equal(AppendEndpoint(nil, got), raw)) {
			t.Errorf("%s: got %v, %v", text, got, ok)
		}
	}
}

func TestStrictDiversity(t *testing.T) {
	f := newFixture(Config{StrictDiversity: true})
	for i, step := range []struct {
		bucket int
		ip     string
		want   bool
	}{
		{0, "8.8.1.1", true}, {0, "8.8.2.2", true}, {0, "8.8.3.3", false}, {0, "8.9.3.3", true},
		{1, "8.8.4.4", true}, {2, "8.8.5.5", false},
		{3, "17.1.0.1", true}, {3, "17.2.0.1", true}, {3, "17.3.0.1", false},
		{4, "2001:db8:1::1", true}, {4, "2001:db8:2::1", true}, {4, "2001:db8:3::1", false},
		{5, "192.168.0.1", true}, {5, "192.168.0.1", true}, {5, "192.168.0.1", true},
	} {
		if _, got := f.see(step.bucket, step.ip); got != step.want {
			t.Errorf("step %d, %s: admitted is %v", i, step.ip, got)
		}
	}
}

func TestCrowdUsesFreeRoomAndGivesWay(t *testing.T) {
	f := newFixture(Config{})
	for range K {
		if _, admitted := f.see(0, "8.8.1.1"); !admitted {
			t.Fatal("free room was refused")
		}
	}
	for i := range K {
		if _, admitted := f.see(0, fmt.Sprintf("9.%d.0.1", i)); admitted != (i < K-subnetPerBucket) {
			t.Fatalf("diverse peer %d: admitted is %v", i, admitted)
		}
	}
}

func TestProbesBackOffAndEnd(t *testing.T) {
	f := newFixture(Config{})
	c, _ := f.see(0, "")
	var gaps []time.Duration
	for now, last := epoch(), epoch(); now.Before(epoch().Add(48 * time.Hour)); now = now.Add(firstRetry) {
		if len(f.DueForProbe(now)) > 0 {
			f.Failed(c, now)
			gaps, last = append(gaps, now.Sub(last)), now
		}
	}
	if want := "[15m0s 30s 1m0s 2m0s 4m0s 8m0s 8m0s]"; fmt.Sprint(gaps[:7]) != want || len(gaps) != 1+maxRetries {
		t.Fatalf("probed after %v, want %s", gaps, want)
	}
}

func TestRefreshSkipsFreshAndCoveredBuckets(t *testing.T) {
	f := newFixture(Config{})
	for bucket, members := range []int{K, 5, 15, 10} {
		for range members {
			f.see(bucket, "")
		}
	}
	f.Sample(f.inBucket(0).Position(), nil, epoch().Add(-sampleEvery/2))
	f.Sample(f.inBucket(1).Position(), nil, epoch().Add(-sampleEvery/2))
	f.Looked(f.inBucket(1).Position(), epoch())
	if got := f.Unrefreshed(epoch().Add(-time.Second)); !slices.Equal(got, []int{2}) {
		t.Fatalf("got %v, want only bucket 2", got)
	}
	f.Sample(f.inBucket(0).Position(), nil, epoch().Add(-2*sampleEvery))
	if got := f.Unrefreshed(epoch().Add(-time.Second)); !slices.Equal(got, []int{0, 2}) {
		t.Fatalf("got %v, want the busy bucket too, for its sample", got)
	}
	if got := f.Unrefreshed(epoch()); !slices.Equal(got, []int{0, 1, 2}) {
		t.Fatalf("got %v, want all down to the 20th neighbour", got)
	}
}

func TestRoundTripIsSmoothed(t *testing.T) {
	f := newFixture(Config{})
	c := f.inBucket(0)
	for _, rtt := range []time.Duration{100 * time.Millisecond, 0, 500 * time.Millisecond} {
		f.Seen(c, Sighting{At: epoch(), RTT: rtt})
	}
	if got := f.Standing(c.Position()); got.RTT != 200*time.Millisecond || got.LeastRTT > 101*time.Millisecond {
		t.Fatal(got)
	}
}

func TestMergeLeavesBothContactsAlone(t *testing.T) {
	a, b := contact("x", "/ip4/10.0.0.1/tcp/1"), contact("x", "/ip4/10.0.0.2/tcp/1")
	merged := a.Merge(b)
	if len(merged.AddrInfo().Addrs) != 3 || len(a.AddrInfo().Addrs) != 2 || merged.Merge(b) != merged {
		t.Fatal(a.AddrInfo(), merged.AddrInfo())
	}
}

func TestPrefixSplitsIntoItsParts(t *testing.T) {
	p := PositionOf("k")
	for _, length := range []int{0, 1, 7, 8, 60} {
		inside := 0
		for _, part := range p.Prefix(length).Split(4) {
			first := part.First()
			if !p.Prefix(length).Contains(&first) || len(part.String()) != length+4 {
				t.Fatalf("%q is no part of %q", part, p.Prefix(length))
			}
			if part.Contains(&p) {
				inside++
			}
		}
		if inside != 1 {
			t.Fatalf("the position is in %d parts at length %d", inside, length)
		}
	}
}
