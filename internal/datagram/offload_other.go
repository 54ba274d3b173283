//go:build !linux

package datagram

func joinPackets(systemSocket) {}

func segmentSize([]byte) int { return 0 }
