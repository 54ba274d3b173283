package download

import "io/fs"

// ownedByUs goes by the folder around it: Windows has no temporary one that users share.
func ownedByUs(fs.FileInfo) bool { return true }
