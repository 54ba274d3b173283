package member

import (
	"context"
	"crypto/sha256"
	"slices"
	"time"

	"github.com/multiformats/go-multihash"

	"github.com/ringkad/ringkad/internal/kad"
	"github.com/ringkad/ringkad/kbucket"
)

// meetAtMost is how many ringkad servers to take from the meeting point.
const meetAtMost = 2 * kbucket.K

// meetingPoint is the key that ringkad servers provide in a mixed swarm.
func (m *Member) meetingPoint() string {
	sum := sha256.Sum256([]byte(m.config.Swarm.Ring()))
	key, _ := multihash.Encode(sum[:], multihash.SHA2_256) // never fails
	return string(key)
}

// meet finds the other ringkad servers if the swarm has other kinds too. A
// server announces itself before it looks, so that two which arrive together
// cannot miss each other.
func (u *upkeep) meet(ctx context.Context) {
	peers, servers := u.DHT.Peers, u.Entries.Servers
	if !slices.ContainsFunc(peers.Closest(peers.Position(), kbucket.K, ""), func(c *kbucket.Contact) bool {
		return !c.Datagrams() && !servers.Standing(c).Proven
	}) {
		return
	}
	if u.serving.Load() && time.Since(u.announced) >= kad.AnnounceEvery {
		if u.DHT.Announce(ctx, u.meetingPoint())[0].Err == nil {
			u.announced = time.Now()
		}
	}
	if u.joined.IsZero() || u.serving.Load() && servers.Len() < kbucket.K {
		u.findServers(ctx)
	}
}

// findServers reports whether it reached a ringkad server by the meeting point.
func (m *Member) findServers(ctx context.Context) bool {
	var met []*kbucket.Contact
	// Finding none is no fault, and a failure shows in whatever needed them.
	_ = m.DHT.FindProviders(ctx, m.meetingPoint(), func(c *kbucket.Contact) bool {
		if c.ID() != m.config.Host.ID() {
			met = append(met, c)
		}
		return len(met) < meetAtMost
	})
	return len(met) > 0 && m.Entries.Servers.Revive(ctx, met...) == nil
}
