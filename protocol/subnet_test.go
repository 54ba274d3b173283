package protocol

import (
	"net/netip"
	"testing"

	"github.com/ringkad/ringkad/kbucket"
)

func TestSubnetsEndWhereTheirBlocksDo(t *testing.T) {
	for text, want := range map[string]kbucket.Subnet{
		"8.7.255.255": 0x0807, "8.8.0.0": 0x0808, "8.8.255.255": 0x0808, "::ffff:8.8.1.1": 0x0808, "64:ff9b::808:101": 0x0808,
		"2a01:4f8::1": 0x2a0104f8, "2a01:4f8:ffff::1": 0x2a0104f8, "2a01:4f9::1": 0x2a0104f9,
		"127.0.0.1": kbucket.NoSubnet, "192.168.1.1": kbucket.NoSubnet, "100.64.0.1": kbucket.NoSubnet, "fd00::1": kbucket.NoSubnet, "no address": kbucket.Unlocated,
	} {
		if ip, _ := netip.ParseAddr(text); SubnetOf(ip) != want {
			t.Errorf("%s is in %#x, want %#x", text, SubnetOf(ip), want)
		}
	}
}
