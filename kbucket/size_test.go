package kbucket

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
)

// settled returns the table of a peer that has seen a whole swarm, and refreshed its buckets.
func settled(self *Position, swarm []*Contact, random *rand.Rand) *Table {
	table := New(self, Config{SpareBytes: 1})
	for _, c := range swarm {
		table.Seen(c, Sighting{At: epoch()})
	}
	for _, bucket := range table.Unrefreshed(epoch()) {
		target := PositionOf(KeyInBucket(self, bucket, random))
		table.Sample(&target, nearestFirst(&target, swarm), epoch())
	}
	return table
}

func nearestFirst(target *Position, swarm []*Contact) []*Contact {
	return slices.SortedFunc(slices.Values(swarm), func(a, b *Contact) int { return target.Compare(a.Position(), b.Position()) })
}

func crowd(n int) (swarm []*Contact) {
	for i := range n {
		swarm = append(swarm, contact(fmt.Sprint("peer", i)))
	}
	return swarm
}

func TestSizeSurvivesHolesAndIdsGroundNextToTheTable(t *testing.T) {
	honest, random := crowd(1000), rand.New(rand.NewPCG(1, 1))
	within := func(what string, size, least, most float64) {
		t.Helper()
		if size < least || size > most {
			t.Errorf("%s, 1,000 peers are taken for %.0f", what, size)
		}
	}
	for i := range 30 {
		self := PositionOf(fmt.Sprint("self", i))
		table := settled(&self, honest, random)
		within("in peace", table.SwarmSize(), 650, 1700)
		for _, c := range table.Closest(&self, table.Len()) {
			if random.IntN(2) == 0 {
				table.Failed(c, epoch())
			}
		}
		within("with half of the table lost", table.SwarmSize(), 550, 1700)

		besieged := slices.Clone(honest)
		for range 45 {
			besieged = append(besieged, contact(self.Prefix(9+i%5).Key(random)))
		}
		within("under siege", settled(&self, besieged, random).SampledSize(), 650, 2000)
	}
}

func TestSizeFollowsGrowthBeforeTheNextRefresh(t *testing.T) {
	self, swarm := PositionOf("self"), crowd(2000)
	table := settled(&self, swarm[:100], rand.New(rand.NewPCG(1, 1)))
	for _, c := range swarm {
		table.Seen(c, Sighting{At: epoch()})
	}
	table.Failed(table.buckets[0].members[0].contact, epoch())
	if table.SwarmSize() < 1300 || table.SampledSize() > 200 {
		t.Fatalf("the sizes are %.0f and %.0f", table.SwarmSize(), table.SampledSize())
	}
	if table.Forget(epoch().Add(3 * sampleEvery)); table.SampledSize() != table.SwarmSize() {
		t.Fatal("old samples are kept")
	}
}

func TestChanceIsSeldomDense(t *testing.T) {
	swarm, dense := crowd(1000), 0
	table := New(new(PositionOf("self")), Config{})
	for _, c := range swarm {
		table.Seen(c, Sighting{At: epoch()})
	}
	for i := range 5000 {
		key := PositionOf(fmt.Sprint(i))
		if Dense(&key, table.Seeds(&key, 8, epoch())[7].Position(), 8, 1000) {
			dense++
		}
	}
	if dense > 25 {
		t.Fatalf("%d of 5,000 keys are dense", dense)
	}
}

func TestReplyNamesOtherSubnetsBehindACrowd(t *testing.T) {
	for subnets, want := range map[int]int{diverseFrom - 1: K, diverseFrom: 2*K - 1} {
		f := newFixture(Config{})
		for i := range subnets - 1 {
			f.see(0, fmt.Sprintf("130.%d.0.1", i))
		}
		for range K {
			f.see(5, "131.0.0.1")
		}
		if reply := f.Reply(&f.self, ""); len(reply) != want || f.Standing(reply[0].Position()).Subnet != SubnetOf(netip.MustParseAddr("131.0.9.9")) {
			t.Errorf("with %d subnets, it names %d", subnets, len(reply))
		}
	}
}
