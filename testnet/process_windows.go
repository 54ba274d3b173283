package testnet

import (
	"os"
	"syscall"

	"golang.org/x/sys/windows"
)

// stopSignal is a kill: Windows cannot ask a detached process to stop.
const stopSignal = syscall.SIGKILL

func detached() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.DETACHED_PROCESS}
}

// exists is false since Windows releases a process's locks as its last act.
func exists(*os.Process) bool { return false }
