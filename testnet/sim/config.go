package sim

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/ringkad/ringkad/testnet"
)

// The limits of a Config.
const (
	MaxPeers  = 250_000
	MaxOps    = 1_000_000
	MaxKeys   = 10_000_000 // of Preload times Peers
	MaxTime   = 24 * time.Hour
	MinRTT    = time.Millisecond
	MaxRTT    = 2 * time.Second
	MaxLoss   = 0.5
	MaxCrash  = 0.99
	MinUptime = 30 * time.Second
)

// Repair is a way to keep entries on their holders.
type Repair string

// The ways of repair.
const (
	Rings Repair = "rings" // as the product does
	Alone Repair = "alone" // each server by itself, with no rings
	Off   Repair = "off"   // nothing is ever copied after its write
)

// Config describes a run. Start from Usual.
type Config struct {
	Peers int    `json:"peers"`
	Seed  uint64 `json:"seed"`
	// Joined is how many of the peers join by lookups, and then start the operations.
	// The tables of any others are filled directly. Zero is all of up to 1,000 peers,
	// and 250 of more.
	Joined int `json:"joined"`
	// Ops is how many lookups, writes and reads each stage has.
	Ops int `json:"ops"`
	// Preload is how many keys for each peer are put on their holders directly.
	Preload int `json:"preload"`

	// MinRTT, MaxRTT and Loss are as in testnet.Link.
	MinRTT time.Duration `json:"min_rtt_ns"`
	MaxRTT time.Duration `json:"max_rtt_ns"`
	Loss   float64       `json:"loss"`

	// Time is how long the stage of faults lasts.
	Time time.Duration `json:"time_ns"`
	// Crash is the share of the peers that crash at its start, for good.
	Crash float64 `json:"crash"`
	// Uptime is the median time until a peer crashes in that stage, and a new one
	// joins in its stead. Zero is no churn.
	Uptime time.Duration `json:"uptime_ns"`
	Repair Repair        `json:"repair"`
	// SpareBytes is as in kbucket.Config.
	SpareBytes int `json:"spare_bytes"`
}

// Usual returns a run that exercises everything in a Report.
func Usual(peers int) Config {
	return Config{
		Peers: peers, Seed: 1, Ops: 1000, Preload: 2,
		MinRTT: 20 * time.Millisecond, MaxRTT: 180 * time.Millisecond,
		Time: 20 * time.Second, Crash: 0.05, Repair: Rings,
	}
}

// Check returns an error for the first field that is out of range.
func (c Config) Check() error {
	switch {
	case !slices.Contains([]Repair{Rings, Alone, Off}, c.Repair):
		return fmt.Errorf("repair must be %s, %s or %s, not %q", Rings, Alone, Off, c.Repair)
	case c.Uptime != 0 && c.Uptime < MinUptime:
		return fmt.Errorf("uptime must be 0 for no churn, or at least %v, not %v", MinUptime, c.Uptime)
	case c.SpareBytes < 0:
		return fmt.Errorf("spares must be a number of bytes, not %d", c.SpareBytes)
	}
	return cmp.Or(
		within("peers", c.Peers, 2, MaxPeers),
		within("joined", c.Joined, 0, MaxPeers),
		within("ops", c.Ops, 1, MaxOps),
		within("preload", c.Preload, 0, MaxKeys/max(c.Peers, 1)),
		within("the shortest rtt", c.MinRTT, MinRTT, MaxRTT),
		within("the longest rtt", c.MaxRTT, c.MinRTT, MaxRTT),
		within("loss", c.Loss, 0, MaxLoss),
		within("time", c.Time, time.Second, MaxTime),
		within("crash", c.Crash, 0, MaxCrash),
	)
}

func within[T cmp.Ordered](name string, value, least, most T) error {
	if value >= least && value <= most {
		return nil
	}
	return fmt.Errorf("%s must be from %v to %v, not %v", name, least, most, value)
}

func (c Config) joined() int {
	const allUpTo, ofMore = 1000, 250
	if c.Peers <= allUpTo {
		return cmp.Or(c.Joined, c.Peers)
	}
	return cmp.Or(c.Joined, ofMore)
}

func (c Config) link() testnet.Link { return testnet.Link{MinRTT: c.MinRTT, MaxRTT: c.MaxRTT} }
