//go:build !linux

package download

const directFlag = 0
