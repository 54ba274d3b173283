package testnet

import (
	"errors"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/marcopolo/simnet"
)

const (
	simPort       = 4001
	bitsPerSecond = 1_000_000_000
	// Each simulated socket has a /16 of its own in 128.0.0.0 to 167.255.0.0, so
	// that it looks public and no diversity limit applies.
	firstOctet = 128
	maxSockets = 40 << 8
	// The subnets that sockets share come right after. There, the number is in the host part.
	sharedOctet = firstOctet + maxSockets>>8
)

// Link describes a simulated network. The zero value is instant and loses nothing.
type Link struct {
	// Every socket has a delay of its own, drawn so that round trips lie between
	// MinRTT and MaxRTT, most of them near the middle.
	MinRTT, MaxRTT time.Duration
	// Loss is the share of packets that are dropped, from 0 to 1.
	Loss float64
	Seed uint64
}

// RoundTrip returns the time between two sockets and back. Each is as remote as a
// draw from 0 to 1.
func (l Link) RoundTrip(a, b float64) time.Duration {
	return l.MinRTT + time.Duration(float64(l.MaxRTT-l.MinRTT)*(a+b)/2)
}

// Simnet is a network in memory that carries real QUIC packets. Inside a
// testing/synctest bubble it runs in simulated time. It is safe for concurrent use.
type Simnet struct {
	attach sync.Mutex // simnet's endpoints are not safe to add at once
	net    simnet.Simnet

	mu      sync.Mutex
	link    Link
	random  *rand.Rand
	remote  []float64 // of each socket, from 0 to 1
	blocked func(from, to int) bool
}

// NewSimnet starts a network with no sockets.
func NewSimnet(link Link) *Simnet {
	s := &Simnet{link: link, random: rand.New(rand.NewPCG(link.Seed, 0))}
	s.net.LatencyFunc, s.net.Logger = s.delay, slog.New(slog.DiscardHandler)
	s.net.Start()
	return s
}

// Close stops the network. Close the hosts on it first.
func (s *Simnet) Close() { s.net.Close() }

// Socket returns the next socket. They are numbered from 0, up to 10,239.
func (s *Simnet) Socket() *Socket {
	return s.socket(func(i int) float64 { return rand.New(rand.NewPCG(s.link.Seed, uint64(i+1))).Float64() })
}

// AverageSocket is Socket with a delay in the middle of the range, so that two
// peers can be compared.
func (s *Simnet) AverageSocket() *Socket { return s.socket(func(int) float64 { return 0.5 }) }

// SubnetSocket is Socket in one of 256 subnets that have room for many.
func (s *Simnet) SubnetSocket(subnet uint8) *Socket {
	socket := s.Socket()
	i := number(socket.addr)
	socket.addr.IP = net.IPv4(sharedOctet, subnet, byte(i>>8), byte(i))
	return socket
}

func (s *Simnet) socket(remoteness func(i int) float64) *Socket {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := len(s.remote)
	s.remote = append(s.remote, remoteness(i))
	return &Socket{addr: &net.UDPAddr{IP: net.IPv4(byte(firstOctet+i>>8), byte(i), 0, 1), Port: simPort}, open: s.open, drop: s.drop}
}

// SetLink changes the delays and the loss. Its Seed is ignored.
func (s *Simnet) SetLink(link Link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	link.Seed = s.link.Seed
	s.link = link
}

// Block drops the packets between the sockets, by number, for which blocked is
// true: a partition, or a one-way link. Nil heals the network.
func (s *Simnet) Block(blocked func(from, to int) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.blocked = blocked
}

func (s *Simnet) open(addr *net.UDPAddr) (net.PacketConn, error) {
	if number(addr) >= maxSockets {
		return nil, errors.New("the simulated network has no more addresses")
	}
	s.attach.Lock()
	defer s.attach.Unlock()
	fast := simnet.LinkSettings{BitsPerSecond: bitsPerSecond}
	// simnet tells the 4-byte and 16-byte forms of an address apart.
	return simConn{s.net.NewEndpoint(short(addr), simnet.NodeBiDiLinkSettings{Downlink: fast, Uplink: fast})}, nil
}

type simConn struct{ *simnet.SimConn }

func (c simConn) WriteTo(packet []byte, to net.Addr) (int, error) {
	return c.SimConn.WriteTo(packet, short(to))
}

func short(addr net.Addr) *net.UDPAddr {
	udp := addr.(*net.UDPAddr) //nolint:forcetypeassert // QUIC sends to nothing else
	return &net.UDPAddr{IP: udp.IP.To4(), Port: udp.Port}
}

// number returns which socket has addr, or a number that none has.
func number(addr net.Addr) int {
	ip := short(addr).IP
	if ip == nil || ip[0] < firstOctet {
		return maxSockets
	} else if ip[0] == sharedOctet {
		return int(ip[2])<<8 | int(ip[3])
	}
	return int(ip[0]-firstOctet)<<8 | int(ip[1])
}

func (s *Simnet) drop(from, to *net.UDPAddr) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return number(to) >= len(s.remote) || s.blocked != nil && s.blocked(number(from), number(to)) ||
		s.link.Loss > 0 && s.random.Float64() < s.link.Loss
}

func (s *Simnet) delay(p *simnet.Packet) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.link.RoundTrip(s.remote[number(p.From)], s.remote[number(p.To)]) / 2
}
