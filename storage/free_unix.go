//go:build !windows

package storage

import "golang.org/x/sys/unix"

// FreeBytes returns how much may still be written to the disk of a folder.
func FreeBytes(dir string) (int64, error) {
	var fs unix.Statfs_t
	err := unix.Statfs(dir, &fs)
	return int64(fs.Bavail * uint64(fs.Bsize)), err
}
