package doctor

import "github.com/ringkad/ringkad/storage"

// Machine is what the system says of itself. A zero field is one that it does not say.
type Machine struct {
	ClockSynced *bool
	// UDPBuffer is the most that a socket gets for receiving and for sending.
	UDPBuffer int64
	Free      *int64 // under the data folder
}

// Survey asks the system, and changes nothing.
func Survey(dataDir string) Machine {
	m := surveyKernel()
	if free, err := storage.FreeBytes(dataDir); err == nil {
		m.Free = &free
	}
	return m
}
