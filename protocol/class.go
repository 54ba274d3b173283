package protocol

// Class is what the way that a request travels depends on.
type Class uint8

// The classes of request. Only the first two can be in a packet that an
// eavesdropper could send again.
const (
	Routing   Class = iota // it changes nothing, and its reply lists peers
	Searching              // it changes nothing, and its reply may have data too
	Changing               // it changes something
	Bulk                   // its reply is large or slow, so it needs a stream
)

// fewEntries is about how many small entries a reply in datagrams holds.
const fewEntries = 16

// ReadOnly reports whether answering such a request changes nothing.
func (c Class) ReadOnly() bool { return c <= Searching }

// Class returns the class of m as a request.
func (m *KadMessage) Class() Class {
	switch m.Type {
	case FindNode, Ping:
		return Routing
	case GetValue, GetProviders:
		return Searching
	default:
		return Changing
	}
}

// Class returns r's class. Compare counts as a change, since a server that
// catches up must be known to a neighbour by the time that it answers.
func (r Request) Class() Class {
	switch call := r.Call.(type) {
	case Find:
		return Routing
	case Read:
		if call.Span != nil && (call.Span.Page == 0 || call.Span.Page > fewEntries) {
			return Bulk
		}
		return Searching
	case Bundle:
		if len(call.Calls) > fewEntries {
			return Bulk
		}
		return Changing
	case List, Fetch, Have, Pull, Poll:
		return Bulk
	default:
		return Changing
	}
}
