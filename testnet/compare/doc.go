// Package compare measures ringkad beside go-libp2p-kad-dht ("stock"), and
// tests it against stock and Kubo. It is a module of its own, so that stock is
// never linked into ringkad. All of it is in test files.
package compare
