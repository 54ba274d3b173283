package replica

import (
	"cmp"
	"context"
	"slices"

	"github.com/ringkad/ringkad/internal/fair"
	"github.com/ringkad/ringkad/internal/lookup"
	"github.com/ringkad/ringkad/internal/transport"
	"github.com/ringkad/ringkad/protocol"
	"github.com/ringkad/ringkad/storage"
)

const (
	// inlineValue is the largest value that rides in a reply to a Read. A reader
	// hears from R holders, and fetches a larger one from just one.
	inlineValue = 4 << 10
	// spanValues bounds the values that a page of a span leaves to be fetched.
	spanValues = 4 << 20
	// partBytes is when a bundle's reply to one read is full. The rest takes a walk.
	partBytes = 8 << 10
	// skipBytes makes a page end, even if it finds nothing by an allowed publisher.
	skipBytes = 32
)

// Handle answers one request from another peer.
func (r *Replicas) Handle(from transport.Remote, body []byte) (transport.Message, error) {
	request, err := protocol.DecodeRequest(body, from.ID, from.Scope)
	if err == nil {
		err = from.May(request.Class())
	}
	if err != nil {
		return nil, err
	}
	if request.Server != nil && !from.Replayable {
		// Reads are most requests, and any other tells the standard table as much.
		if r.Servers.Enter(request.Server, from.IP, true); request.Class() != protocol.Searching {
			r.Met(request.Server, from.IP, true)
		}
	}
	var reply *protocol.Reply
	answer := func() {
		reply = r.answer(r.tasks.Context(), from.Party(), request)
		reply.Pack = from.Datagram
	}
	if work, takesTurn := workOf(request); takesTurn {
		err = r.Network.InTurn(from, work, answer)
	} else {
		answer()
	}
	return reply, err
}

// workOf gives no turn to a call that needs only memory, or waits within a bound of its own.
func workOf(request protocol.Request) (_ transport.Work, takesTurn bool) {
	switch call := request.Call.(type) {
	case protocol.Read:
		return transport.Read, true
	case protocol.Write:
		return transport.Write, true
	case protocol.Bundle, protocol.List, protocol.Fetch, protocol.Have:
		if request.Class() != protocol.Bulk { // a bundle of a few
			return transport.Write, true
		}
		return transport.Lengthy, true
	case protocol.Compare:
		if slices.ContainsFunc(call.Ranges, storage.Scanned) {
			return transport.Lengthy, true
		}
		return transport.Read, true
	}
	return 0, false
}

// own is the party of this node's requests to itself.
func (r *Replicas) own() fair.Party { return fair.Party{Peer: r.Overlay.Self} }

func (r *Replicas) answer(ctx context.Context, from fair.Party, request protocol.Request) *protocol.Reply {
	asker, reply := from.Peer, &protocol.Reply{Behind: !r.Repair.CaughtUp()}
	var err error
	switch call := request.Call.(type) {
	case protocol.Find:
		reply.Closer = r.Servers.Reply(call.Key, asker)
	case protocol.Read:
		if call.After == "" || call.Span != nil {
			reply.Closer = lookup.Unknown(r.Servers.Reply(call.Key, asker), call.Known)
		}
		err = r.readPage(call, protocol.PageBytes, asker == r.Overlay.Self, reply)
	case protocol.Write:
		err = r.accept(from, []protocol.Write{call})[0]
	case protocol.Bundle:
		reply.Closer = r.Servers.Reply(string(r.Overlay.Self), asker)
		r.answerBundle(from, call, reply)
	case protocol.Poll:
		err = r.journal.Answer(ctx, from, call, reply)
	case protocol.Fetch:
		err = r.fetchPage(call, reply)
	case protocol.Leave:
		r.Servers.Left(asker)
		r.Left(asker)
	case protocol.Survey:
		reply.Closer = r.Servers.Reply(string(asker), asker)
		err = r.Repair.Answer(from, request.Server, call, reply)
	default:
		err = r.Repair.Answer(from, request.Server, call, reply)
	}
	refuse(reply, err)
	return reply
}

func refuse(reply *protocol.Reply, err error) {
	if err != nil {
		reply.Refusal = err.Error()
	}
}

// accept returns nil for each entry once that version, or a newer one, is on disk.
func (r *Replicas) accept(from fair.Party, writes []protocol.Write) []error {
	errs := make([]error, len(writes))
	var genuine []storage.Arrival
	for i, w := range writes {
		if errs[i] = r.allow(w.Entry.Publisher); errs[i] == nil && from.Peer != r.Overlay.Self {
			errs[i] = w.Entry.Verify(r.Swarm)
		}
		if errs[i] == nil {
			genuine = append(genuine, storage.Arrival{Entry: w.Entry, Source: storage.Source{Subnet: from.Subnet, Copied: w.Copy}})
		}
	}
	stored := r.Store.PutEach(genuine)
	for i := range errs {
		if errs[i] == nil {
			errs[i], stored = stored[0], stored[1:]
		}
	}
	return errs
}

func (r *Replicas) readPage(call protocol.Read, room int, local bool, reply *protocol.Reply) error {
	var last *protocol.Entry
	in, values := call.Interval(), 0
	err := r.entries(call, in, func(e *protocol.Entry) bool {
		if room <= 0 || call.Span != nil && (values >= spanValues || len(reply.Entries) == cmp.Or(call.Span.Page, -1)) {
			reply.Next = last.Address()
			return false
		}
		if last = e; !call.Covers(e) || !r.Publishers.Allow(e.Publisher) {
			room -= skipBytes
			return true
		}
		if call.NoValues || len(e.Value()) > inlineValue && (!local || call.Span != nil) {
			e = e.WithoutValue()
		}
		reply.Entries, room, values = append(reply.Entries, e), room-e.Size(), values+e.ValueSize()
		return true
	})
	// One value answers a read, but a sum or a span needs all.
	whole := call.Span == nil && last != nil && last.Writer == ""
	reply.Behind = reply.Behind || !whole && r.Repair.MayLack(in.Prefix.Position(), call.Publisher)
	return err
}

func (r *Replicas) entries(call protocol.Read, in protocol.Interval, visit func(*protocol.Entry) bool) error {
	if call.Span != nil && call.Publisher != "" {
		return r.Store.EntriesBy(call.Publisher, in, visit)
	}
	return r.Store.Entries(in, visit)
}

func (r *Replicas) fetchPage(call protocol.Fetch, reply *protocol.Reply) error {
	for size := 0; reply.Covered < len(call.Addresses) && size < protocol.PageBytes; reply.Covered++ {
		e, err := r.Store.Entry(call.Addresses[reply.Covered])
		if err != nil {
			return err
		}
		if e != nil && r.Publishers.Allow(e.Publisher) {
			reply.Entries, size = append(reply.Entries, e), size+e.Size()
		}
	}
	return nil
}
