package share_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/ringkad/ringkad/node/share"
	"github.com/ringkad/ringkad/testnet"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// One peer shares a folder, and another reads a file of it by the folder's CID.
func Example() {
	ctx := context.Background()
	swarm := must(testnet.Start(ctx, testnet.Config{Peers: 2}))
	defer swarm.Close()
	giver, taker := must(share.New(swarm.Node(0), share.Config{})), must(share.New(swarm.Node(1), share.Config{}))
	defer giver.Close()
	defer taker.Close()

	dir := must(os.MkdirTemp("", "site"))
	defer os.RemoveAll(dir)
	must(0, os.WriteFile(filepath.Join(dir, "hello.txt"), []byte("hello world\n"), 0o600))
	shared := must(giver.Share(ctx, dir, share.Options{}))

	fetched := must(taker.Stream(ctx, share.Ref{CID: shared.CID, Path: "hello.txt"}, os.Stdout, share.FetchOptions{}))
	fmt.Println(fetched.CID)
	// Output:
	// hello world
	// bafkreifjjcie6lypi6ny7amxnfftagclbuxndqonfipmb64f2km2devei4
}
