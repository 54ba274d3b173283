package kbucket

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"
)

func TestThinLeavesThreePeersOfANetwork(t *testing.T) {
	// Each line is a peer's addresses, and what is left of them.
	peers := [][2]string{
		{"8.8.0.1 8.8.0.2", "8.8.0.1 8.8.0.2"}, {"8.8.1.1", "8.8.1.1"}, {"8.8.2.1", "8.8.2.1"},
		{"8.8.3.1", ""}, {"8.8.4.1 9.9.0.1", "9.9.0.1"}, {"8.8.5.1", "8.8.5.1"},
		{"17.1.0.1", "17.1.0.1"}, {"17.2.0.1", "17.2.0.1"}, {"17.3.0.1", "17.3.0.1"}, {"17.4.0.1", ""},
		{"10.0.0.1", "10.0.0.1"}, {"10.0.0.2", "10.0.0.2"}, {"10.0.0.3", "10.0.0.3"}, {"10.0.0.4", "10.0.0.4"},
		{"3ff0:1::1", "3ff0:1::1"}, {"3ff0:2::1", "3ff0:2::1"}, {"3ff0:3::1", "3ff0:3::1"}, {"3ff0:4::1", ""},
	}
	const sought = "5"
	var contacts []*Contact
	var want, got []string
	for i, p := range peers {
		var addrs []ma.Multiaddr
		for ip := range strings.FieldsSeq(p[0]) {
			family := "/ip4/"
			if strings.Contains(ip, ":") {
				family = "/ip6/"
			}
			addrs = append(addrs, ma.StringCast(family+ip+"/tcp/1"))
		}
		if contacts = append(contacts, NewContact(peer.ID(fmt.Sprint(i)), addrs)); p[1] != "" {
			want = append(want, p[1])
		}
	}
	for _, c := range Thin(contacts, sought) {
		var ips []string
		for _, addr := range c.AddrInfo().Addrs {
			ips = append(ips, addr[0].Value())
		}
		got = append(got, strings.Join(ips, " "))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got %q\nwant %q", got, want)
	}
}
