// Package doctor judges facts about a peer and its machine, and says what to do.
package doctor

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ringkad/ringkad/internal/api"
	"github.com/ringkad/ringkad/storage"
)

// Verdict says how bad a finding is.
type Verdict string

// The verdicts.
const (
	OK      Verdict = "ok"
	Unknown Verdict = "unknown" // it could not be checked
	Warning Verdict = "warning"
	Failure Verdict = "failure" // the peer cannot work
)

// Finding is the outcome of one check. A warning or a failure has a remedy.
type Finding struct {
	Check   string  `json:"check"`
	Verdict Verdict `json:"verdict"`
	Detail  string  `json:"detail"`
	Remedy  string  `json:"remedy,omitempty"`
}

func finding(verdict Verdict, detail, remedy string) Finding {
	return Finding{Verdict: verdict, Detail: detail, Remedy: remedy}
}

func fine(detail string) Finding { return finding(OK, detail, "") }

func (f Finding) of(check string) Finding {
	f.Check = check
	return f
}

// Works reports whether none of the findings is a failure.
func Works(findings []Finding) bool {
	return !slices.ContainsFunc(findings, func(f Finding) bool { return f.Verdict == Failure })
}

// Examine judges a running peer.
func Examine(h api.Health, m Machine) []Finding {
	return []Finding{
		bootstrap(h).of("bootstrap"), swarmName(h).of("swarm name"), reachability(h).of("reachability"), table(h).of("table"), ring(h).of("ring"),
		clock(h, m).of("clock"), buffers(m).of("UDP buffers"), disk(h.Usage.Disk, h.Status.Stored, h.Usage.Quota).of("disk"),
	}
}

// ExamineWithout judges what it can of a peer that gave an error for an answer.
func ExamineWithout(cause error, remedy string, m Machine) []Finding {
	findings := []Finding{finding(Failure, cause.Error(), remedy).of("peer"), clock(api.Health{}, m).of("clock"), buffers(m).of("UDP buffers")}
	if m.Free != nil {
		findings = append(findings, disk(storage.RoomFor(0, *m.Free), 0, storage.DefaultQuota).of("disk"))
	}
	return findings
}

func clock(h api.Health, m Machine) Finding {
	const remedy = "have the system set the time, as with: timedatectl set-ntp true; peers must agree within a minute"
	switch c := h.Clock; {
	case c.Ahead > 0:
		return finding(Warning, fmt.Sprintf("publishers whose entries are dated %v or more from now: %d of %d; this clock is behind, or theirs are ahead",
			c.Lead.Round(time.Second), c.Ahead, c.Publishers), remedy)
	case m.ClockSynced == nil:
		return finding(Unknown, "this system does not say whether it keeps its clock right", "")
	case !*m.ClockSynced:
		return finding(Warning, "the system does not synchronize its clock", remedy)
	}
	return fine("the system synchronizes it")
}

func buffers(m Machine) Finding {
	const wanted = 7 << 20 // by quic-go
	switch {
	case m.UDPBuffer == 0:
		return finding(Unknown, "this system does not say how large they may be", "")
	case m.UDPBuffer < wanted:
		return finding(Warning, fmt.Sprintf("the system allows %s and QUIC wants %s, so bursts may lose packets", size(m.UDPBuffer), size(wanted)),
			"sysctl -w net.core.rmem_max=7500000 net.core.wmem_max=7500000, and restart the peer")
	}
	return fine("the system allows " + size(m.UDPBuffer))
}

func disk(room storage.Room, stored, quota int64) Finding {
	const makeRoom = "free some space, or move the data folder to a larger disk"
	free := size(room.Free) + " is free"
	switch {
	case room.Free < room.Floor:
		return finding(Failure, free+", and below "+size(room.Floor)+" the peer writes nothing", makeRoom)
	case room.Free < 2*room.Reserve:
		return finding(Warning, free+", and below "+size(room.Reserve)+" the peer takes no more entries", makeRoom)
	case stored > quota-quota/10:
		return finding(Warning, fmt.Sprintf("it holds %s, and at %s takes no more entries", size(stored), size(quota)), "raise --quota, or add servers to the swarm")
	}
	return fine(free)
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
