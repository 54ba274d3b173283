package protocol

import (
	"net/netip"
	"testing"
)

func TestSubnetsEndWhereTheirBlocksDo(t *testing.T) {
	for text, want := range map[string]Subnet{
		"8.7.255.255": 0x0807, "8.8.0.0": 0x0808, "8.8.255.255": 0x0808, "::ffff:8.8.1.1": 0x0808, "64:ff9b::808:101": 0x0808,
		"2a01:4f8::1": 0x2a0104f8, "2a01:4f8:ffff::1": 0x2a0104f8, "2a01:4f9::1": 0x2a0104f9,
		"127.0.0.1": Local, "192.168.1.1": Local, "100.64.0.1": Local, "fd00::1": Local, "no address": unknownSubnet,
	} {
		if ip, _ := netip.ParseAddr(text); SubnetOf(ip) != want {
			t.Errorf("%s is in %#x, want %#x", text, SubnetOf(ip), want)
		}
	}
}
