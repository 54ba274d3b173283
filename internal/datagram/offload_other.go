//go:build !linux

package datagram

import "net"

func joinPackets(*net.UDPConn) {}

func segmentSize([]byte) int { return 0 }
