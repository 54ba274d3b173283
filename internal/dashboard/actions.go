package dashboard

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/ringkad/ringkad/internal/api"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/protocol"
	"github.com/ringkad/ringkad/testnet"
)

const (
	// maxAdded is what one click may start.
	maxAdded = 50
	// probeLife is that of what a probe writes, and the longest that it waits.
	probeLife = 30 * time.Second
)

// timing is how one operation of a probe went.
type timing struct {
	Operation string        `json:"operation"`
	Took      time.Duration `json:"took_ns"`
	Error     string        `json:"error,omitempty"`
}

// probe times each operation once, under a fresh key. It writes only to a testnet.
func (d *dashboard) probe(r *http.Request) (timings []timing, _ error) {
	client, err := d.asked(r)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), probeLife)
	defer cancel()
	key, start := "dashboard probe "+rand.Text(), time.Now()
	lap := func(operation string, err error) {
		t := timing{Operation: operation, Took: time.Since(start)}
		if start = time.Now(); err != nil {
			t.Error = err.Error()
		}
		timings = append(timings, t)
	}
	_, err = client.Closest(ctx, api.Params{Key: key})
	if lap("lookup", err); d.Testnet != nil {
		_, err = client.Put(ctx, api.Params{Key: key, TTL: probeLife}, nil)
		lap("put", err)
	}
	if _, err = client.Get(ctx, api.Params{Key: key}); d.Testnet == nil && errors.Is(err, node.ErrNotFound) {
		err = nil
	}
	lap("get", err)
	return timings, nil
}

func (d *dashboard) put(r *http.Request) (api.Receipt, error) {
	client, err := d.asked(r)
	if err != nil {
		return api.Receipt{}, err
	}
	value, err := io.ReadAll(io.LimitReader(r.Body, protocol.MaxValue+1)) // the peer refuses that last byte
	if err != nil {
		return api.Receipt{}, err
	}
	return client.Put(r.Context(), api.Params{Key: r.URL.Query().Get("key")}, value)
}

// change carries out one of the controls, and returns the peers that it acted on.
func (d *dashboard) change(r *http.Request) (peers testnet.Peers, err error) {
	d.changing.Lock()
	defer d.changing.Unlock()
	ctx, change, query := r.Context(), r.PathValue("change"), r.URL.Query()
	switch change {
	case "heal":
		return nil, d.Testnet.SetFaults(ctx, testnet.Faults{})
	case "add":
		n, err := strconv.Atoi(query.Get("n"))
		if err != nil || n < 1 || n > maxAdded || len(d.Testnet.Live())+n > testnet.MaxProcesses {
			return nil, badRequest(fmt.Errorf("add from 1 to %d peers at a time, and up to %d in all", maxAdded, testnet.MaxProcesses))
		}
		return d.Testnet.Add(ctx, n)
	}
	if peers, err = testnet.ParsePeers(query.Get("peers")); err != nil {
		return nil, badRequest(err)
	}
	switch change {
	case "kill":
		return peers, d.Testnet.Kill(ctx, peers...)
	case "start":
		return peers, d.Testnet.Start(ctx, peers...)
	case "partition":
		faults, err := d.Testnet.Faults()
		if err != nil {
			return nil, err
		}
		return peers, d.Testnet.SetFaults(ctx, faults.Partition(peers))
	}
	return nil, badRequest(fmt.Errorf("there is no control %.20q", change))
}
