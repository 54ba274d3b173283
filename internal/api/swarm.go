package api

import (
	"context"
	"iter"
	"net/http"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/node"
)

// Reach is how far a broadcast, a count or a query got.
type Reach struct {
	Servers  int     `json:"servers"`
	Coverage float64 `json:"coverage"`
	Messages int     `json:"messages"`
}

func reachOf(r node.Reach) Reach { return Reach{r.Servers, r.Coverage, r.Messages} }

// Message is a line of /v1/listen. The first says only that the subscription is in place.
type Message struct {
	Listening bool      `json:"listening,omitempty"`
	Topic     string    `json:"topic"`
	Text      *string   `json:"message,omitempty"`
	Binary    []byte    `json:"message_base64,omitempty"`
	Origin    peer.ID   `json:"origin,omitempty"`
	Prefix    string    `json:"prefix,omitempty"`
	Sent      time.Time `json:"sent,omitzero"`
	Missed    int       `json:"missed,omitempty"`
}

// Data returns the message's bytes.
func (m Message) Data() []byte { return bytesOf(m.Text, m.Binary) }

// Stats is the reply of /v1/stats.
type Stats struct {
	Estimate int `json:"estimate"`
	Reach
	Entries  int64 `json:"entries"`
	Bytes    Load  `json:"bytes"`
	Requests Load  `json:"requests_per_second"`
}

// Load is node.Load in JSON.
type Load struct {
	Total float64 `json:"total"`
	Most  float64 `json:"most"`
	Peer  peer.ID `json:"peer,omitempty"`
}

// Name is one that can be found by a query, and in a hit the peer that offers it.
type Name struct {
	Peer   peer.ID `json:"peer,omitempty"`
	Name   string  `json:"name"`
	Detail string  `json:"detail"`
}

// Found is the reply of /v1/query.
type Found struct {
	Hits []Name `json:"hits"`
	Reach
}

// Names is the reply of /v1/searchable.
type Names struct {
	Names []Name `json:"names"`
}

func (s *Server) broadcast(r *request) (Reach, error) {
	message, err := r.value()
	if err != nil {
		return Reach{}, err
	}
	reach, err := s.node.Broadcast(r.Context(), r.Topic, message, node.BroadcastOptions{Prefix: r.Span.Prefix})
	return reachOf(reach), err
}

func (s *Server) listen(r *request) iter.Seq2[Message, error] {
	messages, err := s.node.Listen(r.Context(), r.Topic)
	if err != nil {
		return failed[Message](err)
	}
	return func(yield func(Message, error) bool) {
		if yield(Message{Listening: true, Topic: r.Topic}, nil) {
			convert(messages, func(m node.Message) Message {
				message := Message{Topic: m.Topic, Origin: m.Origin, Prefix: m.Prefix, Sent: m.Sent.UTC(), Missed: m.Missed}
				message.Text, message.Binary = textOrBinary(m.Data)
				return message
			})(yield)
		}
	}
}

func (s *Server) stats(r *request) (Stats, error) {
	stats, err := s.node.Stats(r.Context())
	return Stats{stats.Estimate, reachOf(stats.Reach), stats.Entries, Load(stats.Bytes), Load(stats.Requests)}, err
}

func (s *Server) query(r *request) (Found, error) {
	found, err := s.node.Query(r.Context(), r.Text, node.QueryOptions{Limit: r.Limit, Walk: r.Walk})
	reply := Found{Reach: reachOf(found.Reach)}
	for _, hit := range found.Hits {
		reply.Hits = append(reply.Hits, Name(hit))
	}
	return reply, err
}

func (s *Server) names(*request) (Names, error) {
	names := []Name{}
	for _, name := range s.node.Names() {
		names = append(names, Name{Name: name.Name, Detail: name.Detail})
	}
	return Names{names}, nil
}

func (s *Server) addName(r *request) (struct{}, error) {
	return struct{}{}, s.node.AddName(r.Name, r.Detail)
}

func (s *Server) removeName(r *request) (struct{}, error) {
	return struct{}{}, s.node.RemoveName(r.Name)
}

// Broadcast sends a message to every server.
func (c Client) Broadcast(ctx context.Context, p Params, message []byte) (Reach, error) {
	return call[Reach](ctx, c, http.MethodPost, "/v1/broadcast", p, message)
}

// Listen streams the messages on a topic.
func (c Client) Listen(ctx context.Context, p Params) iter.Seq2[Line[Message], error] {
	return stream[Message](ctx, c, http.MethodGet, "/v1/listen", p, nil)
}

// Stats describes the swarm.
func (c Client) Stats(ctx context.Context) (Stats, error) {
	return call[Stats](ctx, c, http.MethodGet, "/v1/stats", Params{}, nil)
}

// Query searches the swarm's searchable names.
func (c Client) Query(ctx context.Context, p Params) (Found, error) {
	return call[Found](ctx, c, http.MethodGet, "/v1/query", p, nil)
}

// Names lists the peer's own searchable names.
func (c Client) Names(ctx context.Context) (Names, error) {
	return call[Names](ctx, c, http.MethodGet, "/v1/searchable", Params{}, nil)
}

// AddName makes a name searchable.
func (c Client) AddName(ctx context.Context, p Params) (struct{}, error) {
	return call[struct{}](ctx, c, http.MethodPut, "/v1/searchable", p, nil)
}

// RemoveName undoes AddName.
func (c Client) RemoveName(ctx context.Context, p Params) (struct{}, error) {
	return call[struct{}](ctx, c, http.MethodDelete, "/v1/searchable", p, nil)
}
