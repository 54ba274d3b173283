package protocol

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol/pb"
)

const (
	// MaxMessage is the longest broadcast, in bytes. Every server gets it, and
	// some send it on a dozen times.
	MaxMessage = 16 << 10
	// MaxLabel is the longest topic, name, detail or search, in bytes. It fits a file's name.
	MaxLabel = 255
	// MaxWords bounds the work of comparing a search with one name.
	MaxWords = 16
	// MaxHits is the most that a search may ask for.
	MaxHits = 100

	maxErrand = MaxMessage + maxHeader
)

// ErrandKind says what each server does with an errand.
type ErrandKind uint32

// The kinds of errand. Any other is refused.
const (
	Broadcast ErrandKind = 1 + iota // it hands a message to its listeners
	Census                          // it reports its load
	Search                          // it reports the names that match
)

// Errand is something for every server in a region to do.
type Errand struct {
	Kind  ErrandKind
	Scope kbucket.Prefix
	// Sent and Nonce tell an errand from a replay of it.
	Sent  time.Time
	Nonce uint64
	// Only a Broadcast has a Topic and a Message.
	Topic   string
	Message []byte
	// Only a Search has a Text and a Limit.
	Text  string
	Limit int
}

// Check returns an error if e is outside the limits.
func (e Errand) Check() error {
	switch e.Kind {
	case Broadcast:
		return cmp.Or(CheckMessage(e.Message), CheckTopic(e.Topic))
	case Census:
		return nil
	case Search:
		if e.Limit < 1 || e.Limit > MaxHits {
			return fmt.Errorf("a query's limit must be from 1 to %d, not %d", MaxHits, e.Limit)
		} else if words := len(strings.Fields(e.Text)); words > MaxWords {
			return fmt.Errorf("the query has %d words, over the limit of %d", words, MaxWords)
		}
		return checkLabel("query", e.Text)
	}
	return fmt.Errorf("errand kind %d is unknown", e.Kind)
}

// CheckMessage returns an error if a broadcast's message is too long.
func CheckMessage(message []byte) error {
	if len(message) > MaxMessage {
		return fmt.Errorf("the message is over the limit of %d bytes (16 KiB)", MaxMessage)
	}
	return nil
}

// CheckTopic returns an error if a topic is outside the limits.
func CheckTopic(topic string) error { return checkLabel("topic", topic) }

// CheckName returns an error if a searchable name, or its detail, is outside the limits.
func CheckName(name, detail string) error {
	return cmp.Or(checkLabel("name", name), checkText("detail", detail))
}

func checkLabel(what, text string) error {
	if strings.TrimSpace(text) == "" {
		return fmt.Errorf("the %s is empty", what)
	}
	return checkText(what, text)
}

// checkText keeps out what a stranger could do harm with on a terminal.
func checkText(what, text string) error {
	if len(text) > MaxLabel {
		return fmt.Errorf("the %s is %d bytes, over the limit of %d", what, len(text), MaxLabel)
	} else if !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return fmt.Errorf("the %s must be UTF-8 without control characters", what)
	}
	return nil
}

// SignedErrand is an errand with the proof of its origin. It never changes.
type SignedErrand struct {
	Errand
	Origin peer.ID
	ID     Digest

	signed, signature, publicKey []byte
}

// Sign returns e as sent by key. It shares no memory with e.
func (e Errand) Sign(swarm Swarm, key crypto.PrivKey) (*SignedErrand, error) {
	publicKey, err := crypto.MarshalPublicKey(key.GetPublic())
	if err != nil {
		return nil, err
	}
	signed := marshal(&pb.TreeErrand{
		Kind: uint32(e.Kind), PublicKey: publicKey, Sent: e.Sent.UnixNano(), Nonce: e.Nonce, Scope: encodeRange(e.Scope),
		Topic: []byte(e.Topic), Message: e.Message, Text: []byte(e.Text), Limit: uint32(e.Limit),
	})
	signature, err := key.Sign(errandInput(swarm, signed))
	if err != nil {
		return nil, err
	}
	return decodeErrand(signed, signature)
}

// errandInput is signingInput for errands.
func errandInput(swarm Swarm, signed []byte) []byte {
	return append([]byte("ringkad errand\x00"+swarm+"\x00"), signed...)
}

// Authentic reports whether the origin signed e for this swarm. Decoding does not check that.
func (e *SignedErrand) Authentic(swarm Swarm) bool {
	key, err := crypto.UnmarshalPublicKey(e.publicKey)
	if err != nil {
		return false
	}
	ok, err := key.Verify(errandInput(swarm, e.signed), e.signature)
	return ok && err == nil
}

func decodeErrand(signed, signature []byte) (*SignedErrand, error) {
	if len(signed) > maxErrand || len(signature) > maxSignature {
		return nil, malformed("an errand or its signature is too long")
	}
	var wire pb.TreeErrand
	if err := unmarshal(signed, &wire); err != nil {
		return nil, err
	}
	scope, scopeErr := decodeRange(wire.GetScope())
	origin, originErr := publisherOf(wire.GetPublicKey())
	e := &SignedErrand{
		Errand: Errand{
			Kind: ErrandKind(wire.GetKind()), Scope: scope, Sent: time.Unix(0, wire.GetSent()), Nonce: wire.GetNonce(),
			Topic: string(wire.GetTopic()), Message: wire.GetMessage(), Text: string(wire.GetText()), Limit: int(wire.GetLimit()),
		},
		Origin: origin, ID: sha256.Sum256(signed), signed: signed, signature: signature, publicKey: wire.GetPublicKey(),
	}
	if err := errors.Join(scopeErr, originErr, e.Check()); err != nil {
		return nil, malformed("%v", err)
	}
	return e, nil
}
