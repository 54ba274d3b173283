package dashboard

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/api"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
)

const (
	asksAtOnce = 16
	// glance keeps one stuck peer from freezing the view of all.
	glance = time.Second
)

// place is a peer on the keyspace.
type place struct {
	ID peer.ID `json:"id,omitempty"`
	// At is from 0 to 1.
	At float64 `json:"at"`
}

func at(key string) float64 { return new(kbucket.Position).Distance(new(kbucket.PositionOf(key))) }

func placeAll(ids []peer.ID) []place {
	places := make([]place, len(ids))
	for i, id := range ids {
		places[i] = place{id, at(string(id))}
	}
	return places
}

// peerView has only its number, state and side unless the peer answers.
type peerView struct {
	place
	Number int    `json:"number"`
	State  string `json:"state"`
	Side   int    `json:"side"`
	Table  int    `json:"table"`
	Stored int64  `json:"stored_bytes"`

	Prefix      *string `json:"prefix,omitempty"` // of its ring; a client has none
	Members     int     `json:"members"`
	Coordinator string  `json:"coordinator"`
	Term        uint64  `json:"term"`
}

type swarmView struct {
	Dir     string     `json:"dir"`
	Testnet bool       `json:"testnet"`
	Peers   []peerView `json:"peers"`
	Faults  string     `json:"faults,omitempty"`
}

func (d *dashboard) numbers() []int {
	if d.Testnet == nil {
		return []int{0}
	}
	return d.Testnet.Numbers()
}

func (d *dashboard) client(number int) api.Client {
	if d.Testnet == nil {
		return api.Client{Dir: d.Dir, Reuse: d.connections}
	}
	return api.Client{Dir: d.Testnet.DataDir(number), Reuse: d.connections}
}

// asked returns the client of the peer that a request names.
func (d *dashboard) asked(r *http.Request) (api.Client, error) {
	text := r.URL.Query().Get("peer")
	number, err := strconv.Atoi(text)
	if err != nil || !slices.Contains(d.numbers(), number) {
		return api.Client{}, badRequest(fmt.Errorf("there is no peer %.20q", text))
	}
	return d.client(number), nil
}

func (d *dashboard) swarm(r *http.Request) (view swarmView, err error) {
	var faults testnet.Faults
	if view.Dir, view.Testnet = d.Dir, d.Testnet != nil; view.Testnet {
		view.Dir = d.Testnet.Dir
		if faults, err = d.Testnet.Faults(); !faults.None() {
			view.Faults = faults.String()
		}
	}
	view.Peers = task.Map(d.numbers(), asksAtOnce, func(number int) peerView {
		p := look(r.Context(), d.client(number))
		p.Number, p.Side = number, faults.Side(number)
		return p
	})
	return view, err
}

func look(ctx context.Context, client api.Client) peerView {
	ctx, cancel := context.WithTimeout(ctx, glance)
	defer cancel()
	status, err := client.Status(ctx)
	if ctx.Err() != nil {
		return peerView{State: "not answering"}
	} else if err != nil {
		return peerView{State: "stopped"}
	}
	p := peerView{place: place{status.ID, at(string(status.ID))}, State: string(status.State), Table: status.Peers, Stored: status.Stored}
	if ring, err := client.Ring(ctx); err == nil && len(ring.Members) > 0 {
		p.Prefix, p.Members, p.Coordinator, p.Term = &ring.Prefix, len(ring.Members), ring.Coordinator, ring.Term
	}
	return p
}

func (d *dashboard) table(r *http.Request) ([]place, error) {
	client, err := d.asked(r)
	if err != nil {
		return nil, err
	}
	table, err := client.Table(r.Context())
	return placeAll(table.Members), err
}

type tokenView struct {
	node.Token
	From   int     `json:"from"`
	Target float64 `json:"to_at"`
}

// election returns the tokens that some peers sent in the latest election of any of
// them, in order. Those who have stopped since are missing.
func (d *dashboard) election(r *http.Request) ([]tokenView, error) {
	members, err := testnet.ParsePeers(r.URL.Query().Get("peers"))
	if err != nil {
		return nil, badRequest(err)
	}
	ctx, cancel := context.WithTimeout(r.Context(), glance)
	defer cancel()
	tokens := append([]tokenView{}, slices.Concat(task.Map(members, asksAtOnce, func(number int) (sent []tokenView) {
		election, _ := d.client(number).Election(ctx)
		for _, t := range election.Tokens {
			sent = append(sent, tokenView{t, number, at(string(t.To))})
		}
		return sent
	})...)...)
	if slices.SortFunc(tokens, func(a, b tokenView) int { return a.Sent.Compare(b.Sent) }); len(tokens) == 0 {
		return tokens, nil
	}
	term := tokens[len(tokens)-1].Term
	return slices.DeleteFunc(tokens, func(t tokenView) bool { return t.Term != term }), nil
}

type traceView struct {
	node.Trace
	At     float64 `json:"at"`
	Places []place `json:"places"` // of the visits
}

func (d *dashboard) trace(r *http.Request) (traceView, error) {
	client, err := d.asked(r)
	if err != nil {
		return traceView{}, err
	}
	key := r.URL.Query().Get("key")
	trace, err := client.Trace(r.Context(), api.Params{Key: key})
	visited := make([]peer.ID, len(trace.Visits))
	for i, v := range trace.Visits {
		visited[i] = v.Peer
	}
	return traceView{trace, at(key), placeAll(visited)}, err
}
