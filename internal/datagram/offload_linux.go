package datagram

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// joinPackets has the system hand over a run of one sender's packets in one read.
func joinPackets(conn systemSocket) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.SOL_UDP, unix.UDP_GRO, 1) // an old kernel goes on without
		})
	}
}

// segmentSize returns the size of the packets in a read, or zero if it is just one.
func segmentSize(control []byte) int {
	for len(control) >= unix.SizeofCmsghdr {
		header, body, rest, err := unix.ParseOneSocketControlMessage(control)
		if err != nil {
			break
		} else if header.Level == unix.SOL_UDP && header.Type == unix.UDP_GRO && len(body) >= 4 {
			return int(binary.NativeEndian.Uint32(body))
		}
		control = rest
	}
	return 0
}
