//go:build !windows

package testnet

import (
	"io/fs"
	"os"
	"syscall"
)

const (
	stopSignal = syscall.SIGTERM
	// dumpSignal has a Go program print its goroutines and exit.
	dumpSignal = syscall.SIGQUIT
)

// detached keeps a terminal's Ctrl-C and hang-up from reaching a peer.
func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// allocated leaves out the holes of a sparse file, which badger's mostly are.
func allocated(file fs.FileInfo) int64 {
	const blockBytes = 512
	if stat, ok := file.Sys().(*syscall.Stat_t); ok {
		return stat.Blocks * blockBytes
	}
	return file.Size()
}

func exists(process *os.Process) bool { return process.Signal(syscall.Signal(0)) == nil }
