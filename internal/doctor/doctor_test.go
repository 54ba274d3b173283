package doctor

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/api"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/storage"
)

type facts struct {
	api.Health
	Machine
}

func healthy() *facts {
	return &facts{api.Health{
		Health: node.Health{Bootstrap: []node.Probe{{Swarms: []string{"ipfs", "ours"}}}, Answered: 2},
		Status: api.Status{Swarm: "ours", State: node.Joined, Serving: true, Peers: 2, Servers: 2, Addrs: []string{"/ip4/127.0.0.1/tcp/1", "/ip4/10.0.0.1/tcp/1"}},
		Ring:   api.Ring{Members: make([]peer.ID, 3), Coordinator: "someone"},
		Usage:  node.Usage{Quota: 1000, Disk: storage.RoomFor(0, 1<<30)},
	}, Machine{ClockSynced: new(true), UDPBuffer: 8 << 20}}
}

func TestEachFaultIsFoundWithARemedy(t *testing.T) {
	for _, c := range []struct {
		harm func(*facts)
		want string
	}{
		{func(*facts) {}, ""},
		{func(f *facts) { f.Bootstrap[0].Error = "timeout" }, "bootstrap warning"},
		{func(f *facts) { f.Bootstrap[0].Error, f.Answered, f.Status.State = "timeout", 0, node.CutOff }, "bootstrap failure, swarm name unknown, table failure"},
		{func(f *facts) { f.Bootstrap[0].Swarms, f.Status.State = []string{"theirs"}, node.CutOff }, "swarm name failure, table failure"},
		{func(f *facts) { f.Bootstrap[0].Swarms = nil }, "swarm name warning"},
		{func(f *facts) { f.Status.Reachability = node.Private }, "reachability warning"},
		{func(f *facts) { f.Status.Addrs = f.Status.Addrs[:1] }, "reachability warning"},
		{func(f *facts) { f.Status.Serving, f.Status.Servers = false, 0 }, "reachability warning, table warning"},
		{func(f *facts) { f.Status.State = node.Alone }, "table warning"},
		{func(f *facts) { f.Status.State = node.Joining }, "table warning"},
		{func(f *facts) { f.LookupError = "timeout" }, "table warning"},
		{func(f *facts) { f.Ring.Coordinator = "" }, "ring warning"},
		{func(f *facts) { f.Clock = node.Clock{Publishers: 2, Ahead: 2, Lead: time.Hour} }, "clock warning"},
		{func(f *facts) { f.Machine = Machine{ClockSynced: new(false), UDPBuffer: 212992} }, "clock warning, UDP buffers warning"},
		{func(f *facts) { f.Machine = Machine{} }, "clock unknown, UDP buffers unknown"},
		{func(f *facts) { f.Status.Stored = 950 }, "disk warning"},
		{func(f *facts) { f.Usage.Disk.Free = 50 << 20 }, "disk warning"},
		{func(f *facts) { f.Usage.Disk.Free = 1 << 20 }, "disk failure"},
	} {
		f := healthy()
		c.harm(f)
		findings, got := Examine(f.Health, f.Machine), []string{}
		for _, finding := range findings {
			if finding.Verdict != OK {
				got = append(got, fmt.Sprint(finding.Check, " ", finding.Verdict))
			}
			if (finding.Verdict == Warning || finding.Verdict == Failure) != (finding.Remedy != "") {
				t.Errorf("%+v", finding)
			}
		}
		if strings.Join(got, ", ") != c.want || Works(findings) == strings.Contains(c.want, "failure") {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
