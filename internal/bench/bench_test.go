package bench

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/ringkad/ringkad/internal/api"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
)

func TestPercentilesAreByNearestRank(t *testing.T) {
	var took []time.Duration
	for i := range 200 {
		took = append(took, time.Duration(200-i)*time.Millisecond)
	}
	want := Phase{Operation: "get", Done: 200, Failed: 1, PerSecond: 100, P50: 100, P90: 180, P99: 198, Max: 200}
	if got := summarise("get", took, 201, 2*time.Second); got != want {
		t.Fatalf("%+v", got)
	}
}

func serve(t *testing.T, quota int64) (*node.Node, api.Client) {
	t.Helper()
	dir := t.TempDir()
	n, err := node.New(t.Context(), node.Config{DataDir: dir, Listen: testnet.Loopback().Listen(), Quota: quota})
	if err != nil {
		t.Fatal(err)
	}
	server, err := api.Serve(n, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = server.Close(), n.Close() })
	return n, api.Client{Dir: dir}
}

func TestInterruptedRunDeletesWhatItWrote(t *testing.T) {
	n, client := serve(t, 0)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var full int64
	report, err := Run(ctx, client, Config{Count: 20, Concurrency: 4, Size: node.MaxValue, Time: time.Minute}, func(p Phase) {
		if p.Operation == "put" {
			full = n.Status().Stored
			interrupt()
		}
	})
	if last := report.Phases[len(report.Phases)-1]; !errors.Is(err, context.Canceled) || len(report.Phases) != 3 || last.Done != 20 || report.Left != 0 {
		t.Fatalf("%+v, %v", report, err)
	}
	if left := n.Status().Stored; full < 20*node.MaxValue || left > node.MaxValue {
		t.Fatalf("%d of %d bytes are left", left, full)
	}
}

func TestRunStopsAtASwarmThatRefuses(t *testing.T) {
	_, client := serve(t, 1)
	report, err := Run(t.Context(), client, Config{Count: 100, Concurrency: 1, Time: time.Minute}, func(Phase) {})
	if put := report.Phases[1]; err == nil || put.Failed != maxFailures || put.Error == "" || report.Left != 0 {
		t.Fatalf("%+v, %v", report, err)
	}
}
