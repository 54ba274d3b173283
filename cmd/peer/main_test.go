package main

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/ringkad/ringkad/internal/api"
	"github.com/ringkad/ringkad/testnet"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"peer": main})
}

// The scripts run the command as a user would, with real peers on loopback.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("RINGKAD_DATA", filepath.Join(env.WorkDir, "data"))
			env.Setenv("LOOPBACK", "/ip4/127.0.0.1/udp/0/quic-v1")
			env.Defer(func() { _ = testnet.Processes{Dir: filepath.Join(env.WorkDir, "net")}.Down(context.Background()) })
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "field": field, "random": random, "wait-ready": waitReady, "wait-serving": waitServing, "private": private, "untold": untold},
	})
}

// exits CODE COMMAND... runs a command, and checks its exit code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	got := 0
	if exit, ok := errors.AsType[*exec.ExitError](ts.Exec(args[1], args[2:]...)); ok {
		got = exit.ExitCode()
	}
	if strconv.Itoa(got) != args[0] {
		ts.Fatalf("exit code %d, want %s", got, args[0])
	}
}

// field VARIABLE NAME sets a variable to a field of the JSON on stdout, or to
// its first element.
func field(ts *testscript.TestScript, _ bool, args []string) {
	var fields map[string]json.RawMessage
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &fields))
	first, _, _ := strings.Cut(string(fields[args[1]]), ",")
	ts.Setenv(args[0], strings.Trim(first, `[]"`))
}

// wait-ready waits for the peer that was started in the background.
func waitReady(ts *testscript.TestScript, _ bool, _ []string) {
	_, err := api.Client{Dir: ts.Getenv("RINGKAD_DATA"), Grace: time.Minute}.Ready(context.Background())
	ts.Check(err)
}

// wait-serving is wait-ready for a peer that will not get ready.
func waitServing(ts *testscript.TestScript, _ bool, _ []string) {
	_, err := api.Client{Dir: ts.Getenv("RINGKAD_DATA"), Grace: time.Minute}.Status(context.Background())
	ts.Check(err)
}

// random FILE BYTES writes a file of random bytes.
func random(ts *testscript.TestScript, _ bool, args []string) {
	size, err := strconv.Atoi(args[1])
	ts.Check(err)
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), content, 0o600))
}

func TestEscapeLeavesTextAndDisarmsControls(t *testing.T) {
	for text, want := range map[string]string{
		"héllo 世界\n\t\"a\\b\"": "héllo 世界\n\t\"a\\b\"", "\x1b[2J\r\x00": `\x1b[2J\r\x00`, "\xff\u009b\u202e": `\xff\u009b\u202e`,
	} {
		if got := escape(text); got != want {
			t.Errorf("escape(%q) = %q", text, got)
		}
	}
}

func TestEveryCommandHasAnExample(t *testing.T) {
	commands := (&cli{}).root().Commands()
	for i := 0; i < len(commands); i++ {
		if commands = append(commands, commands[i].Commands()...); !strings.Contains(commands[i].Example, commands[i].CommandPath()) {
			t.Errorf("%q has no example", commands[i].CommandPath())
		}
	}
}

func TestBinaryLinksNoOtherDHT(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, unwanted := range []string{"go-libp2p-kad-dht", "go-libp2p-kbucket"} {
		if strings.Contains(string(out), unwanted) {
			t.Errorf("the binary links %s", unwanted)
		}
	}
}

func TestLibraryLinksNoBitswap(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "../../node").Output()
	if err != nil || strings.Contains(string(out), "bitswap") {
		t.Fatal("package node links Bitswap, or cannot be listed:", err)
	}
}

func TestStreamIsEscapedWhereverItIsCut(t *testing.T) {
	const text = "世界\x1b[2J\u009b🙂\xf0\x9f"
	for cut := range len(text) {
		var out strings.Builder
		terminal := &terminalText{to: &out}
		_, _ = terminal.Write([]byte(text[:cut]))
		_, _ = terminal.Write([]byte(text[cut:]))
		if err := terminal.flush(); err != nil || out.String() != escape(text) {
			t.Errorf("cut at %d, it is %q", cut, out.String())
		}
	}
}
