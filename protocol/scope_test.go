package protocol

import (
	"net/netip"
	"testing"
)

func TestScopesOfSpecialRanges(t *testing.T) {
	for scope, ips := range map[Scope][]string{
		Public:   {"100.63.0.1", "100.128.0.1", "198.20.0.1", "223.1.1.1", "64:ff9b::8.8.8.8", "2a00::1"},
		LAN:      {"100.127.0.1", "198.19.0.1", "64:ff9b::10.0.0.1", "64:ff9b:1::1", "fec0::1", "::10.0.0.1"},
		Loopback: {"0.1.2.3", "224.0.0.251", "255.255.255.255", "ff02::1", "64:ff9b::127.0.0.1"},
	} {
		for _, ip := range ips {
			if got := ScopeOfIP(netip.MustParseAddr(ip)); got != scope {
				t.Errorf("%s has scope %d, want %d", ip, got, scope)
			}
		}
	}
}

func TestRangesCoverAnAddressHoweverItIsWritten(t *testing.T) {
	ranges := Ranges{netip.MustParsePrefix("8.8.0.0/16"), netip.MustParsePrefix("fe80::/10")}
	for ip, want := range map[string]bool{
		"8.8.1.1": true, "::ffff:8.8.1.1": true, "64:ff9b::8.8.1.1": true, "fe80::1%eth0": true, "8.9.0.1": false, "2a00::1": false,
	} {
		if ranges.Covers(netip.MustParseAddr(ip)) != want {
			t.Errorf("%s: want %v", ip, want)
		}
	}
}
