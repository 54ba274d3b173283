package member

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/moby/sys/atomicwriter"

	"github.com/ringkad/ringkad/internal/overlay"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
	"github.com/ringkad/ringkad/storage"
)

const (
	// StateFile is outside the store, so that a store which is lost takes no
	// contacts with it.
	StateFile = "state.json"

	// In a small swarm every contact counts after a crash, so a change is saved
	// at once. In a large one the table never stops changing.
	saveRestSmall, saveRestLarge = 50 * time.Millisecond, time.Minute
)

// ErrOtherSwarm means that a data folder was made for another swarm.
var ErrOtherSwarm = errors.New("the data folder belongs to another swarm")

// State is what a member keeps across restarts.
type State struct {
	file string // empty keeps nothing

	Swarm protocol.Swarm `json:"swarm"`
	// Local says that the node founded its swarm, or joined it on loopback or a
	// LAN, where AutoNAT has nothing to say.
	Local bool `json:"local"`
	// Private says that the node has had a swarm key.
	Private bool `json:"private,omitempty"`
	// Ports has the last port of each transport of the node's own host.
	Ports   map[string]string `json:"ports"`
	Peers   savedOverlay      `json:"peers"`
	Servers savedOverlay      `json:"servers"`
}

type savedOverlay struct {
	Contacts [][]byte `json:"contacts"`
	// Silent has, by peer id as text, how long each expected server had been silent.
	Silent map[string]time.Duration `json:"silent_ns"`
}

// LoadState returns the state in a locked data folder, or a fresh one. A folder
// with no data and no contacts may change its swarm, as after a mistyped name.
func LoadState(dataDir string, swarm protocol.Swarm, hasData bool) (*State, error) {
	state := &State{Swarm: swarm, Ports: map[string]string{}}
	if dataDir == "" {
		return state, nil
	}
	state.file = filepath.Join(dataDir, StateFile)
	text, err := os.ReadFile(state.file)
	if errors.Is(err, fs.ErrNotExist) {
		return state, nil
	} else if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(text, state); err != nil || state.Ports == nil {
		return nil, fmt.Errorf("%w: %s is unreadable; remove it, and join again through a bootstrap peer", storage.ErrDamaged, state.file)
	}
	if state.Swarm != swarm && (hasData || len(state.Peers.Contacts) > 0) {
		return nil, fmt.Errorf("%w: name its swarm, %q, or use another folder for %q", ErrOtherSwarm, state.Swarm, swarm)
	}
	state.Swarm = swarm
	return state, nil
}

// Forget drops every other server.
func (s *State) Forget() {
	s.Peers, s.Servers = savedOverlay{}, savedOverlay{}
}

func (s savedOverlay) decode() overlay.Saved {
	saved := overlay.Saved{Expected: map[peer.ID]time.Duration{}}
	for _, encoded := range s.Contacts {
		if c, err := protocol.UnmarshalContact(encoded); err == nil {
			saved.Contacts = append(saved.Contacts, c)
		}
	}
	for text, silence := range s.Silent {
		if id, err := peer.Decode(text); err == nil {
			saved.Expected[id] = silence
		}
	}
	return saved
}

func encodeOverlay(saved overlay.Saved) savedOverlay {
	s := savedOverlay{Silent: map[string]time.Duration{}}
	for _, c := range saved.Contacts {
		s.Contacts = append(s.Contacts, protocol.MarshalContact(c))
	}
	for id, silence := range saved.Expected {
		s.Silent[id.String()] = silence
	}
	return s
}

func (m *Member) save() error {
	if m.config.State.file == "" {
		return nil
	}
	m.saving.Lock()
	defer m.saving.Unlock()
	state := *m.config.State
	state.Peers, state.Servers = encodeOverlay(m.DHT.Peers.Save()), encodeOverlay(m.Entries.Servers.Save())
	text, err := json.Marshal(state)
	if err != nil {
		return err
	}
	return atomicwriter.WriteFile(state.file, text, 0o600)
}

func (m *Member) saveLogged() {
	if err := m.save(); err != nil {
		m.config.Log.Warn("could not save the contacts", "error", err)
	}
}

func (m *Member) keepSaved(ctx context.Context) {
	for m.changed.Wait(ctx, kbucket.RefreshInterval) {
		m.saveLogged()
		rest := saveRestSmall
		if m.DHT.Peers.Len() > kbucket.K {
			rest = saveRestLarge
		}
		task.Sleep(ctx, rest)
	}
}
