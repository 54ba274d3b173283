package node

import "github.com/ringkad/ringkad/storage"

// Usage is what a node takes of its machine, and may take.
type Usage struct {
	Connections int `json:"connections"`
	// RequestRate is how many requests a second it has lately served.
	RequestRate float64      `json:"requests_per_second"`
	Quota       int64        `json:"quota_bytes"`
	Disk        storage.Room `json:"disk"`
}

// Usage answers at once, without the network. A disk that cannot be measured has
// nothing free, since the store then refuses writes too.
func (n *Node) Usage() Usage {
	return Usage{len(n.host.Network().Conns()), n.dht.Network.RequestRate(), n.store.Quota(), n.store.Room()}
}
