#!/usr/bin/env bash
# Builds peer, starts a swarm of real processes on loopback, checks puts, gets
# and providers across it, and cleans up. Usage: testnet/run.sh [PEERS]
set -euo pipefail

peers=${1:-48}
if ! [[ $peers =~ ^[1-9][0-9]*$ ]]; then
  echo "usage: $0 [PEERS]" >&2
  exit 2
fi
work=$(mktemp -d)
peer=$work/peer
net=$work/net

clean_up() {
  trap '' INT TERM HUP
  # An interrupted "testnet up" stops what it has started before it exits.
  if [[ -n ${starting:-} ]]; then
    kill -TERM "$starting" 2>/dev/null || true
    wait "$starting" || true
  fi
  if [[ -d $net ]]; then "$peer" testnet down --dir "$net" >/dev/null || true; fi
  rm -rf "$work"
}
trap clean_up EXIT
trap 'exit 130' INT
trap 'exit 143' TERM HUP

passed=0 failed=0
# check DESCRIPTION WANTED GOT
check() {
  if [[ $2 == "$3" ]]; then
    passed=$((passed + 1))
  else
    failed=$((failed + 1))
    echo "FAILED: $1: got '$3', want '$2'"
  fi
}
# on I ARGUMENTS... runs a command on peer I, counted round the swarm.
on() { "$peer" --data "$net/$(($1 % peers))" "${@:2}"; }
exit_code() { "$@" >/dev/null 2>&1 && echo 0 || echo $?; }

go build -C "$(dirname "$0")/.." -o "$peer" ./cmd/peer
SECONDS=0
"$peer" testnet up -n "$peers" --dir "$net" >/dev/null &
starting=$!
wait "$starting"
starting=
echo "$peers peers were ready in $SECONDS s"

for ((i = 0; i < peers; i++)); do
  check "put on peer $i" 0 "$(exit_code on "$i" put "key $i" "value $i")"
  check "get of peer $i's key" "value $i" "$(on $((i + peers / 2)) get "key $i")"
done
echo "every peer put a value, and another read it"

head -c 65536 /dev/urandom >"$work/large"
on 1 put large <"$work/large" >/dev/null
check "64 KiB of binary" "$(cksum <"$work/large")" "$(on 2 get large | cksum)"
check "delete" 0 "$(exit_code on 1 del large)"
check "a deleted key" 3 "$(exit_code on 3 get large)"
check "a key that was never put" 3 "$(exit_code on 4 get missing)"

cid=bafkreifjjcie6lypi6ny7amxnfftagclbuxndqonfipmb64f2km2devei4
provider=$("$peer" key show "$net/$((5 % peers))/identity.key")
check "provide" 0 "$(exit_code on 5 provide "$cid")"
for ((i = 0; i < peers; i++)); do
  check "providers on peer $i" "$provider" "$(on "$i" providers "$cid" | cut -d ' ' -f 1)"
done
echo "one peer announced a CID, and every peer looked for it"

echo "$passed passed, $failed failed"
((failed == 0))
