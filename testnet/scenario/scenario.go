// Package scenario runs experiments that a file describes: a swarm, a workload, timed
// faults, and what is expected of them. The same Scenario runs on real processes, or
// in this process on a simulated network, where a testing/synctest bubble also
// simulates the time.
package scenario

import (
	"time"

	"github.com/ringkad/ringkad/testnet"
	"github.com/ringkad/ringkad/testnet/history"
)

// Scenario is one experiment, as Read returns it. Times count from the moment that
// its peers are ready.
type Scenario struct {
	Name, About string
	Peers       int
	// Duration is how long the workload and the faults go on.
	Duration time.Duration
	// Settle is how long the swarm gets to mend itself after a change of membership,
	// and before the audit.
	Settle time.Duration
	// Seed decides the workload, the victims of churn, and simulated peers' identities.
	Seed     uint64
	Workload []Load
	Faults   []Fault // in the order of At
	Expect   Expectations
}

// Load is a steady stream of operations, each on a key and a peer drawn at random.
type Load struct {
	From, Until time.Duration
	Rate        float64 // a second
	// Key is the only key if Keys is 1, and otherwise the start of each.
	Key  string
	Keys int
	// Put, Get and Del are the shares of those operations.
	Put, Get, Del float64
	Size          int
	TTL           time.Duration
	// Peers are those that are asked. None means all.
	Peers testnet.Peers
}

// Action is what a Fault does.
type Action string

// The actions.
const (
	Kill      Action = "kill"
	Start     Action = "start"
	Add       Action = "add"
	Churn     Action = "churn"
	Sybil     Action = "sybil"
	Partition Action = "partition"
	Link      Action = "link"
	Heal      Action = "heal"
)

// Fault is one timed event. Only the fields of its Action are set.
type Fault struct {
	At     time.Duration
	Action Action
	// Peers are whom to kill or start. None means the coordinators for Kill, and all
	// that are stopped for Start.
	Peers testnet.Peers
	// Count is how many peers or liars to add, and Key is where the liars gather.
	Count int
	Key   string
	Lies  testnet.Lies
	Sides []testnet.Peers
	Link  testnet.Impairment
	Churn testnet.Churn
}

func (f Fault) onNetwork() bool { return f.Action == Partition || f.Action == Link || f.Action == Heal }

// Expectations decide whether a run passes. What is zero or missing is not checked.
type Expectations struct {
	// Most bounds the findings of each kind.
	Most map[history.Kind]int
	// Success is the least share of operations that get an answer.
	Success float64
	// P99 bounds the 99th percentile of the time that answers take.
	P99 map[history.Verb]time.Duration
	// Leaderless bounds the time for which any peer lacks a live coordinator.
	Leaderless time.Duration
	// Rings demands that in the end the peers form the right rings, and agree on them.
	Rings bool
	// Flat bounds the growth of a resource in any peer that ran throughout.
	Flat map[Resource]float64
	// DiskShrinks is the least share of its peak by which the disk use has fallen in the end.
	DiskShrinks float64
}

// Resource is something of which a process can take ever more.
type Resource string

// The resources that are sampled on processes.
const (
	Memory      Resource = "memory"
	Goroutines  Resource = "goroutines"
	Descriptors Resource = "descriptors"
	Disk        Resource = "disk"
)

func resources() []Resource { return []Resource{Memory, Goroutines, Descriptors, Disk} }

func verbs() []history.Verb { return []history.Verb{history.Put, history.Get, history.Del} }
