//go:build !windows

package testnet

import (
	"os"
	"syscall"
)

const stopSignal = syscall.SIGTERM

// detached keeps a terminal's Ctrl-C and hang-up from reaching a peer.
func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

func exists(process *os.Process) bool { return process.Signal(syscall.Signal(0)) == nil }
