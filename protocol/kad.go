package protocol

import (
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol/pb"
)

const (
	// MaxProviderKey is the longest multihash under which providers are kept.
	MaxProviderKey = 80
	// maxProviders is how much of one reply's list of providers counts.
	maxProviders = 4096
)

// KadType is the kind of a standard Kademlia request. A reply repeats it.
type KadType = pb.KadMessage_Type

// The standard requests.
const (
	PutValue     = pb.KadMessage_PUT_VALUE
	GetValue     = pb.KadMessage_GET_VALUE
	AddProvider  = pb.KadMessage_ADD_PROVIDER
	GetProviders = pb.KadMessage_GET_PROVIDERS
	FindNode     = pb.KadMessage_FIND_NODE
	Ping         = pb.KadMessage_PING
)

// KadMessage is a request or a reply of the standard protocol.
type KadMessage struct {
	Type      KadType
	Key       string // never hashed
	Record    *Record
	Closer    []*kbucket.Contact
	Providers []*kbucket.Contact
	// Pack shortens Closer in a way that only the senders of datagrams know.
	Pack bool
}

// Record is a value under a namespaced key, such as /pk/ or /ipns/.
type Record struct {
	Key   string
	Value []byte
}

// Frame encodes m for a peer in the given scope.
func (m *KadMessage) Frame(to Scope) []byte {
	wire := &pb.KadMessage{Type: m.Type, Key: []byte(m.Key), Providers: to.encodePeers(m.Providers)}
	wire.Closer, wire.PackedCloser = to.encodeCloser(m.Closer, m.Pack)
	if m.Record != nil {
		wire.Record = &pb.KadRecord{Key: []byte(m.Record.Key), Value: m.Record.Value}
	}
	return frame(wire)
}

// DecodeKad decodes the body of a frame from a peer in the given scope.
func DecodeKad(body []byte, from Scope) (*KadMessage, error) {
	var wire pb.KadMessage
	if err := unmarshal(body, &wire); err != nil {
		return nil, err
	}
	if wire.GetType() < PutValue || wire.GetType() > Ping {
		return nil, malformed("unknown type %d", wire.GetType())
	}
	m := &KadMessage{
		Type:      wire.GetType(),
		Key:       string(wire.GetKey()),
		Closer:    from.decodeCloser(wire.GetCloser(), wire.GetPackedCloser()),
		Providers: from.decodePeers(wire.GetProviders(), maxProviders),
	}
	if r := wire.GetRecord(); r != nil {
		m.Record = &Record{Key: string(r.GetKey()), Value: r.GetValue()}
	}
	return m, nil
}

// DecodeKadRequest is DecodeKad, and checks what each request must carry.
func DecodeKadRequest(body []byte, from Scope) (*KadMessage, error) {
	m, err := DecodeKad(body, from)
	switch {
	case err != nil || m.Type == Ping:
		return m, err
	case m.Key == "":
		return nil, malformed("%v has no key", m.Type)
	case (m.Type == AddProvider || m.Type == GetProviders) && len(m.Key) > MaxProviderKey:
		return nil, malformed("a provider key of %d bytes is over the limit of %d", len(m.Key), MaxProviderKey)
	case m.Type == PutValue && (m.Record == nil || m.Record.Key != m.Key):
		return nil, malformed("PUT_VALUE has no record for its key")
	}
	return m, nil
}
