package kbucket

import (
	"math"
	"slices"
	"time"
)

// sampleEvery is how often even a busy bucket gets a lookup, to sample the swarm's size.
const sampleEvery = time.Hour

// SwarmSize estimates the number of peers. It is the greater of two estimates: by
// the table's own buckets, which follow a growing swarm at once, and by lookups,
// which are right even where the buckets have holes.
func (t *Table) SwarmSize() float64 {
	counted := t.countedSize()
	return max(counted, t.sampledSize(counted))
}

// SampledSize is the estimate by lookups alone. It may lag behind growth, but ids
// that crowd around the table's own position cannot inflate it.
func (t *Table) SampledSize() float64 { return t.sampledSize(t.countedSize()) }

// countedSize takes the buckets past the full ones to hold everyone in their share
// of the keyspace. One that is half full, before a full one, only has holes.
func (t *Table) countedSize() float64 {
	full, rest := 0, 1
	for i := 0; i < len(t.buckets) && len(t.buckets[i].members) >= K/2; i++ {
		if len(t.buckets[i].members) == K {
			full = i + 1
		}
	}
	for i := full; i < len(t.buckets); i++ {
		rest += len(t.buckets[i].members)
	}
	return math.Ldexp(float64(rest), full)
}

// sampledSize takes a median with one vote for each bucket, so that one crowded
// region does not move it. Buckets too small for a lookup of their own have no vote.
func (t *Table) sampledSize(counted float64) float64 {
	samples := append(make([]float64, 0, 32), counted)
	for i := 0; i < len(t.buckets) && (len(samples) == 1 || math.Ldexp(2*K, i) <= samples[len(samples)/2]); i++ {
		if s := t.buckets[i].sample; s > 0 {
			at, _ := slices.BinarySearch(samples, s)
			samples = slices.Insert(samples, at, s)
		}
	}
	return samples[(len(samples)-1)/2]
}

// Sample takes the peers that answered a lookup, nearest first, as a measure of the
// swarm's size. Its target must be random: a key that someone chose may be under attack.
func (t *Table) Sample(target *Position, closest []*Contact, now time.Time) {
	if i := t.self.CommonBits(target); i < len(t.buckets) {
		b := &t.buckets[i]
		if b.sampled, b.sample = now.UnixNano(), 0; len(closest) >= K {
			b.sample = K / target.Distance(&closest[K-1].position)
		}
	}
}

// Dense reports whether the nth closest peer lies implausibly near target for a
// swarm of the given size: within a quarter of the usual distance. Chance does
// that for one key in a thousand with 8 peers, and in three million with 20.
func Dense(target, nth *Position, n int, swarmSize float64) bool {
	return target.Distance(nth)*swarmSize < float64(n)/4
}
