package api

import (
	"context"
	"net/http"

	"github.com/ringkad/ringkad/node"
)

// Health is the reply of /v1/health: the facts that "peer doctor" judges.
type Health struct {
	node.Health
	Status Status     `json:"status"`
	Ring   Ring       `json:"ring"`
	Usage  node.Usage `json:"usage"`
}

// health takes the status last, as the lookup may have changed it.
func (s *Server) health(r *request) (Health, error) {
	health, err := s.node.Health(r.Context())
	ring, _ := s.ring(r) // it never fails
	return Health{health, s.Status(), ring, s.node.Usage()}, err
}

// Health has the peer try out its place in the swarm.
func (c Client) Health(ctx context.Context) (Health, error) {
	// A peer that is hung shows here within seconds.
	if _, err := c.Status(ctx); err != nil {
		return Health{}, err
	}
	return call[Health](ctx, c, http.MethodGet, "/v1/health", Params{}, nil)
}
