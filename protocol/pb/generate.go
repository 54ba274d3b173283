// Package pb holds the generated form of ringkad's wire messages. Package
// protocol checks them and gives them precise types.
package pb

//go:generate protoc --go_out=. --go_opt=paths=source_relative kad.proto ring.proto share.proto tree.proto
