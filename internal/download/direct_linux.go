package download

import "syscall"

// directFlag has writes pass by the page cache.
const directFlag = syscall.O_DIRECT
