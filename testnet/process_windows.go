package testnet

import (
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/windows"
)

// Both signals are a kill: Windows cannot ask a detached process for anything.
const stopSignal, dumpSignal = syscall.SIGKILL, syscall.SIGKILL

func allocated(file fs.FileInfo) int64 { return file.Size() }

func detached() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.DETACHED_PROCESS}
}

// exists is false since Windows releases a process's locks as its last act.
func exists(*os.Process) bool { return false }
