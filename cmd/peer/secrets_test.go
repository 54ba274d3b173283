package main

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

// private PATH... checks that only their owner can open them.
func private(ts *testscript.TestScript, _ bool, args []string) {
	for _, name := range args {
		info, err := os.Stat(ts.MkAbs(name))
		if ts.Check(err); runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
			ts.Fatalf("%s has mode %v", name, info.Mode())
		}
	}
}

// untold LOG SECRET... checks that a log has the files' secrets in no usual encoding.
func untold(ts *testscript.TestScript, _ bool, args []string) {
	log := ts.ReadFile(args[0])
	for _, name := range args[1:] {
		// This is past a key file's header, and short of its public half.
		for start := 4; start < 7; start++ { // base64 has three alignments
			secret := []byte(ts.ReadFile(name))[start:][:18]
			for _, form := range []string{
				string(secret), hex.EncodeToString(secret), base64.StdEncoding.EncodeToString(secret),
				strings.Trim(fmt.Sprintf("%d", secret), "[]"), strings.Trim(strconv.Quote(string(secret)), `"`),
			} {
				if strings.Contains(log, form) {
					ts.Fatalf("%s gives %s away as %q", args[0], name, form)
				}
			}
		}
	}
}
