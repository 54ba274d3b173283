package api

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/ipfs/boxo/ipns"
	"github.com/ipfs/boxo/path"

	"github.com/ringkad/ringkad/node/name"
)

// NameRecord is the reply of /v1/name.
type NameRecord struct {
	Name     string    `json:"name"`
	Value    string    `json:"value"`
	Sequence uint64    `json:"sequence"`
	Expires  time.Time `json:"expires"`
	TTL      float64   `json:"ttl_seconds"`
}

// WithNames serves IPNS.
func WithNames(names *name.Service) Option { return func(s *Server) { s.ipns = names } }

// ParsePath reads what a name points at: a CID, or an IPFS path or URI.
func ParsePath(text string) (path.Path, error) {
	text = strings.TrimSpace(text)
	for _, form := range []string{text, "/ipfs/" + text} {
		if p, err := path.NewPathFromURI(form); err == nil {
			return p, nil
		}
	}
	return nil, fmt.Errorf("%.80q is not a CID or an IPFS path: a right one is /ipfs/bafkreifjjcie6lypi6ny7amxnfftagclbuxndqonfipmb64f2km2devei4", text)
}

// ParseName reads an IPNS name or a peer id, with or without /ipns/ or ipns://.
func ParseName(text string) (ipns.Name, error) {
	n, err := ipns.NameFromString(strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(text), "ipns://"), "/"))
	if err != nil {
		return n, fmt.Errorf("%.80q is not an IPNS name: a right one is a key's id, as k51... or 12D3KooW..., with no path; DNS names are not looked up", text)
	}
	return n, nil
}

// onName completes an operation on the service of names.
func (s *Server) onName(operation func(*request) (name.Record, error)) http.HandlerFunc {
	return reply(func(r *request) (NameRecord, error) {
		if s.ipns == nil {
			return NameRecord{}, &Error{Status: http.StatusNotImplemented, Message: "this peer has no service for names"}
		}
		record, err := operation(r)
		if err != nil {
			return NameRecord{}, err
		}
		return NameRecord{record.Name.String(), record.Value.String(), record.Sequence, record.Expires.UTC(), record.TTL.Seconds()}, nil
	})
}

func (s *Server) publishName(r *request) (name.Record, error) {
	value, err := ParsePath(r.Value)
	if err != nil {
		return name.Record{}, badRequest(err)
	}
	return s.ipns.Publish(r.Context(), value, name.Options{Key: r.Signer, Lifetime: r.Lifetime, TTL: r.TTL})
}

func (s *Server) stopName(r *request) (name.Record, error) { return s.ipns.Stop(r.Context(), r.Signer) }

func (s *Server) resolveName(r *request) (name.Record, error) {
	n, err := ParseName(r.Name)
	if err != nil {
		return name.Record{}, badRequest(err)
	}
	return s.ipns.Resolve(r.Context(), n)
}

// PublishName points an IPNS name at a path.
func (c Client) PublishName(ctx context.Context, p Params) (NameRecord, error) {
	return call[NameRecord](ctx, c, http.MethodPut, "/v1/name", p, nil)
}

// StopName ends its republishing.
func (c Client) StopName(ctx context.Context, p Params) (NameRecord, error) {
	return call[NameRecord](ctx, c, http.MethodDelete, "/v1/name", p, nil)
}

// ResolveName returns what an IPNS name points at.
func (c Client) ResolveName(ctx context.Context, p Params) (NameRecord, error) {
	return call[NameRecord](ctx, c, http.MethodGet, "/v1/name", p, nil)
}
