package datagram

import (
	"time"

	"github.com/ringkad/ringkad/kbucket"
)

const (
	// A socket is backlogged once so many reads in a row have left packets waiting.
	backlogReads = 64
	// For rationFor after that, a public subnet gets rationed requests in each
	// rationWindow. The rest are dropped unread, so that the system drops nobody else's.
	rationFor, rationWindow = time.Second, 100 * time.Millisecond
	rationed                = 200
)

// ration shares the socket's reader among subnets while it cannot keep up. It counts
// only authentic packets, so a forged address costs its owner nothing, and the
// sessions bound its size. The zero value is not in force, and it is not safe for
// concurrent use.
type ration struct {
	until, windowEnd time.Time
	taken            map[kbucket.Subnet]int
}

func (r *ration) impose(now time.Time) { r.until = now.Add(rationFor) }

func (r *ration) inForce(now time.Time) bool { return now.Before(r.until) }

func (r *ration) spent(subnet kbucket.Subnet, now time.Time) bool {
	return r.inForce(now) && now.Before(r.windowEnd) && r.taken[subnet] >= rationed
}

func (r *ration) take(subnet kbucket.Subnet, now time.Time) {
	if subnet == kbucket.NoSubnet || !r.inForce(now) {
		return
	}
	if !now.Before(r.windowEnd) {
		r.windowEnd, r.taken = now.Add(rationWindow), map[kbucket.Subnet]int{}
	}
	r.taken[subnet]++
}
