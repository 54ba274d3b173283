package api

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/protocol"
)

// Status answers at once.
func (s *Server) Status() Status {
	n := s.node.Status()
	status := Status{
		ID: s.node.ID(), Addrs: []string{}, Swarm: n.Swarm, State: n.State, Serving: n.Serving, Reachability: n.Reachability,
		Peers: n.Peers, Servers: n.Servers, Known: n.Known, Stored: n.Stored, API: s.url, PID: os.Getpid(),
	}
	if s.delegated != nil {
		status.Delegated = s.delegated.URL()
	}
	// The first is the one that people paste, so it should carry farthest.
	addrs := s.node.AddrInfo().Addrs
	slices.SortStableFunc(addrs, func(a, b ma.Multiaddr) int { return cmp.Compare(protocol.ScopeOf(a), protocol.ScopeOf(b)) })
	for _, addr := range addrs {
		status.Addrs = append(status.Addrs, fmt.Sprintf("%s/p2p/%s", addr, status.ID))
	}
	return status
}

func (s *Server) ready(r *request) (Status, error) {
	err := s.node.Ready(r.Context())
	return s.Status(), err
}

func (s *Server) ring(*request) (Ring, error) {
	r := s.node.Ring()
	return Ring{r.Prefix, append([]peer.ID{}, r.Members...), r.Coordinator.String(), r.Term, r.Phases, r.Messages, r.Repair}, nil
}

func (s *Server) put(r *request) (Receipt, error) {
	value, err := r.value()
	if err != nil {
		return Receipt{}, err
	}
	result := s.do(r, node.Put, value)
	return receiptOf(result.Receipt), result.Err
}

func (s *Server) delete(r *request) (Receipt, error) {
	result := s.do(r, node.Del, nil)
	result.Receipt.Expires = time.Time{}
	return receiptOf(result.Receipt), result.Err
}

func (s *Server) lookup(r *request) (node.Entry, error) {
	result := s.do(r, node.Get, nil)
	return result.Entry, result.Err
}

// value answers with the bytes themselves.
func (s *Server) value(w http.ResponseWriter, r *http.Request) {
	e, err := run(r, s.lookup)
	if err != nil {
		WriteError(w, err)
		return
	}
	h := w.Header()
	h.Set("Content-Type", "application/octet-stream")
	h.Set("Content-Length", strconv.Itoa(len(e.Value)))
	h.Set("Ringkad-Publisher", e.Publisher.String())
	h.Set("Ringkad-Stale", strconv.FormatBool(e.Stale))
	_, _ = w.Write(e.Value) // only a client that has gone makes this fail
}

func (s *Server) entry(r *request) (Entry, error) {
	e, err := s.lookup(r)
	return entryOf(e), err
}

func (s *Server) entries(r *request) (Entries, error) {
	result := s.do(r, node.Get, nil)
	if len(result.Entries) == 0 {
		return Entries{}, result.Err
	}
	return Entries{entriesOf(result.Entries)}, nil
}

func (s *Server) trace(r *request) (node.Trace, error) {
	return s.node.Trace(r.Context(), r.Key, r.options()...)
}

func (s *Server) provide(r *request) (Announcement, error) {
	copies, err := s.node.Announce(r.Context(), r.CID)
	return Announcement{copies}, err
}

func (s *Server) unprovide(r *request) (struct{}, error) {
	return struct{}{}, s.node.Unprovide(r.Context(), r.CID)
}

func (s *Server) providers(r *request) (Peers, error) {
	var found []Peer
	err := s.node.FindProviders(r.Context(), r.CID, func(info peer.AddrInfo) bool {
		found = append(slices.DeleteFunc(found, func(p Peer) bool { return p.ID == info.ID }), peerOf(info))
		return r.Limit == 0 || len(found) < r.Limit
	})
	if len(found) > 0 {
		err = nil // a search that broke off has still found these
	}
	return Peers{found}, err
}

func (s *Server) findPeer(r *request) (Peer, error) {
	id, err := ParsePeer(r.ID)
	if err != nil {
		return Peer{}, badRequest(err)
	}
	info, err := s.node.FindPeer(r.Context(), id)
	return peerOf(info), err
}

func (s *Server) closest(r *request) (Peers, error) {
	ids, err := s.node.GetClosestPeers(r.Context(), r.Key)
	found := []Peer{}
	for _, id := range ids {
		found = append(found, peerOf(s.node.Host().Peerstore().PeerInfo(id)))
	}
	return Peers{found}, err
}
