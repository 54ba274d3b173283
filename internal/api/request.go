package api

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/ipfs/go-cid"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/protocol"
)

// Params are the arguments of a request. Each operation reads those it needs.
type Params struct {
	Key, Subkey string
	Index       string // if set, Key is that of an item in it
	Span        node.Span
	TTL         time.Duration
	By          peer.ID
	ID          string // of a peer to find, or of an add
	N           *int64
	CID         cid.Cid
	Limit       int
	Signer      crypto.PrivKey

	Topic, Text, Name, Detail string
	Walk, Searchable          bool

	Value    string // of an IPNS name
	Lifetime time.Duration

	Path                          string // on the peer's disk
	Within                        string // a path inside content
	Hidden, Force, Seed, Progress bool
	MaxBytes, MaxFiles, Rate      int64
}

func (p Params) options() []node.Option {
	options := []node.Option{node.Subkey(p.Subkey), node.By(p.By), node.As(p.Signer)}
	if p.TTL != 0 {
		options = append(options, node.TTL(p.TTL))
	}
	return options
}

// texts, switches and amounts are the parameters that need no parser of their own.
func (p *Params) texts() map[string]*string {
	return map[string]*string{
		"key": &p.Key, "subkey": &p.Subkey, "index": &p.Index, "id": &p.ID, "path": &p.Path, "within": &p.Within,
		"prefix": &p.Span.Prefix, "from": &p.Span.From, "to": &p.Span.To,
		"topic": &p.Topic, "text": &p.Text, "name": &p.Name, "detail": &p.Detail, "value": &p.Value,
	}
}

func (p *Params) switches() map[string]*bool {
	return map[string]*bool{
		"hidden": &p.Hidden, "force": &p.Force, "seed": &p.Seed, "progress": &p.Progress,
		"reverse": &p.Span.Reverse, "walk": &p.Walk, "searchable": &p.Searchable,
	}
}

func (p *Params) amounts() map[string]*int64 {
	return map[string]*int64{"max_bytes": &p.MaxBytes, "max_files": &p.MaxFiles, "rate": &p.Rate}
}

func (p Params) encode(r *http.Request) error {
	query := url.Values{}
	set := func(name, value string, given bool) {
		if given {
			query.Set(name, value)
		}
	}
	set("ttl", p.TTL.String(), p.TTL != 0)
	set("lifetime", p.Lifetime.String(), p.Lifetime != 0)
	set("by", p.By.String(), p.By != "")
	set("cid", p.CID.String(), p.CID.Defined())
	set("limit", strconv.Itoa(p.Limit), p.Limit != 0)
	if p.N != nil {
		query.Set("n", strconv.FormatInt(*p.N, 10))
	}
	for name, text := range p.texts() {
		set(name, *text, *text != "")
	}
	for name, on := range p.switches() {
		set(name, "true", *on)
	}
	for name, amount := range p.amounts() {
		set(name, strconv.FormatInt(*amount, 10), *amount != 0)
	}
	r.URL.RawQuery = query.Encode()
	if p.Signer == nil {
		return nil
	}
	key, err := crypto.MarshalPrivateKey(p.Signer)
	r.Header.Set(keyHeader, base64.StdEncoding.EncodeToString(key))
	return err
}

type request struct {
	*http.Request
	Params
}

// value reads a body that is at most one value long.
func (r *request) value() ([]byte, error) {
	value, err := io.ReadAll(io.LimitReader(r.Body, node.MaxValue+1))
	if err != nil {
		return nil, badRequest(err)
	} else if len(value) > node.MaxValue {
		return nil, &Error{Status: http.StatusRequestEntityTooLarge, Message: protocol.ErrValueTooLarge.Error()}
	}
	return value, nil
}

func badRequest(err error) error { return &Error{Status: http.StatusBadRequest, Message: err.Error()} }

// parseRequest refuses what it does not know: a misspelt "ttl" must not store
// a value for ever.
func parseRequest(r *http.Request) (*request, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, badRequest(err)
	}
	parsed := &request{Request: r}
	for name, values := range query {
		if len(values) > 1 {
			return nil, badRequest(fmt.Errorf("parameter %q is given twice", name))
		}
		if err := parsed.set(name, values[0]); err != nil {
			return nil, badRequest(err)
		}
	}
	if text := r.Header.Get(keyHeader); text != "" {
		key, err := base64.StdEncoding.DecodeString(text)
		if err == nil {
			parsed.Signer, err = crypto.UnmarshalPrivateKey(key)
		}
		if err != nil {
			return nil, badRequest(fmt.Errorf("header %s is not a libp2p private key in base64", keyHeader))
		}
	}
	return parsed, nil
}

func (p *Params) set(name, value string) (err error) {
	switch name {
	case "ttl":
		p.TTL, err = ParseTTL(value)
	case "lifetime":
		p.Lifetime, err = ParseTTL(value)
	case "by":
		p.By, err = ParsePeer(value)
	case "n":
		p.N = new(int64)
		*p.N, err = ParseAmount(value)
	case "cid":
		p.CID, err = ParseCID(value)
	case "limit":
		p.Limit, err = ParseLimit(value)
	default:
		err = p.setPlain(name, value)
	}
	return err
}

func (p *Params) setPlain(name, value string) (err error) {
	if text := p.texts()[name]; text != nil {
		*text = value
		return nil
	}
	if on := p.switches()[name]; on != nil {
		if *on, err = strconv.ParseBool(value); err != nil {
			return fmt.Errorf("%s %q is not true or false", name, value)
		}
		return nil
	}
	amount := p.amounts()[name]
	if amount == nil {
		return fmt.Errorf("parameter %q is unknown", name)
	}
	if *amount, err = strconv.ParseInt(value, 10, 64); err != nil || *amount < 1 {
		return fmt.Errorf("%s %q is not a number from 1 up", name, value)
	}
	return nil
}
