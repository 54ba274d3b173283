#!/usr/bin/env bash
# Builds a release archive in dist/ for each platform that is named, such as
# linux/amd64, or for all. Each has the binary, the manual, the sample scenarios,
# and the licences of all that is linked.
set -euo pipefail
shopt -s nullglob
cd "$(dirname "$0")"

(($#)) || set -- {linux,darwin,windows}/{amd64,arm64}
version=$(git describe --tags --always --dirty)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p dist

notices() {
  echo "peer links the modules below. Each one's source is at its path and version, through any Go module proxy."
  {
    echo "Go $(go env GOVERSION) $(go env GOROOT)"
    go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}} {{.Dir}}{{end}}{{end}}' ./cmd/peer | sort -u
  } | while read -r module release dir; do
    texts=("$dir"/{LICEN[CS]E,[Ll]icense,COPYING,COPYRIGHT,NOTICE,PATENTS}*)
    ((${#texts[@]})) || { echo "$module has no licence file" >&2 && exit 1; }
    printf '\n==== %s %s\n\n' "$module" "$release"
    find "${texts[@]}" -type f ! -name '*.go' -exec cat {} +
  done
}

for platform; do
  export GOOS=${platform%/*} GOARCH=${platform#*/} CGO_ENABLED=0
  name=ringkad-$version-$GOOS-$GOARCH
  go build -buildvcs=true -trimpath -ldflags=-s -o "$stage/$name/" ./cmd/peer
  notices >"$stage/$name/NOTICES"
  git archive HEAD README.md CHANGELOG.md LICENSE docs testnet/scenarios | tar -x -C "$stage/$name"
  tar -czf "dist/$name.tar.gz" -C "$stage" "$name"
  echo "dist/$name.tar.gz"
done
