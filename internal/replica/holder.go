package replica

import (
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/transport"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// inlineValue is the largest value that rides in a reply to a Read. A reader
// hears from R holders, and fetches a larger one from just one.
const inlineValue = 4 << 10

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
		if r.Servers.Seen(request.Server, from.IP); request.Class() != protocol.Searching {
			r.Met(request.Server, from.IP)
		}
	}
	reply := r.answer(from.ID, request)
	reply.Pack = from.Datagram
	return reply, nil
}

func (r *Replicas) answer(asker peer.ID, request protocol.Request) *protocol.Reply {
	reply := &protocol.Reply{Behind: !r.Repair.CaughtUp()}
	var err error
	switch call := request.Call.(type) {
	case protocol.Find:
		reply.Closer = r.closest(call.Key, asker)
	case protocol.Read:
		if call.After == "" {
			reply.Closer = slices.DeleteFunc(r.closest(call.Key, asker), func(c *kbucket.Contact) bool { return slices.Contains(call.Known, c.Tag()) })
		}
		err = r.readPage(call, asker == r.Overlay.Self, reply)
		reply.Behind = reply.Behind || len(reply.Entries) == 0 && r.Repair.MayLack(call.Prefix().Position())
	case protocol.Write:
		err = r.accept(asker, call.Entry)
	case protocol.Fetch:
		err = r.fetchPage(call, reply)
	case protocol.Leave:
		r.Servers.Left(asker)
		r.Left(asker)
	case protocol.Survey:
		reply.Closer = r.closest(string(asker), asker)
		err = r.Repair.Answer(asker, request.Server, call, reply)
	default:
		err = r.Repair.Answer(asker, request.Server, call, reply)
	}
	if err != nil {
		reply.Refusal = err.Error()
	}
	return reply
}

func (r *Replicas) closest(key string, asker peer.ID) []*kbucket.Contact {
	target := kbucket.PositionOf(key)
	return r.Servers.Closest(&target, kbucket.K, asker)
}

// accept returns nil once this version, or a newer one, is on disk.
func (r *Replicas) accept(sender peer.ID, e *protocol.Entry) error {
	if sender != r.Overlay.Self {
		if err := e.Verify(r.Swarm); err != nil {
			return err
		}
	}
	return r.Store.PutEntries(e)
}

func (r *Replicas) readPage(call protocol.Read, local bool, reply *protocol.Reply) error {
	size := 0
	return r.Store.Entries(call.Prefix(), call.After, func(e *protocol.Entry) bool {
		if size >= protocol.PageBytes {
			reply.Next = reply.Entries[len(reply.Entries)-1].Address()
			return false
		}
		if call.NoValues || len(e.Value()) > inlineValue && !local {
			e = e.WithoutValue()
		}
		reply.Entries, size = append(reply.Entries, e), size+e.Size()
		return true
	})
}

func (r *Replicas) fetchPage(call protocol.Fetch, reply *protocol.Reply) error {
	for size := 0; reply.Covered < len(call.Addresses) && size < protocol.PageBytes; reply.Covered++ {
		e, err := r.Store.Entry(call.Addresses[reply.Covered])
		if err != nil {
			return err
		}
		if e != nil {
			reply.Entries, size = append(reply.Entries, e), size+e.Size()
		}
	}
	return nil
}
