#!/bin/sh
# Runs every fuzzer in turn, each for the time given. `make fuzz` runs it.
# Go leaves an input that fails in the package's testdata/fuzz, where it is a test from then on.
set -eu
cd "$(dirname "$0")/.."

status=0
for dir in $(go list ./... | sed "s|^$(go list -m)|.|"); do
	for fuzzer in $(cat "$dir"/*.go | sed -n 's/^func \(Fuzz[A-Za-z0-9_]*\)(.*testing\.F.*/\1/p'); do
		echo "$dir: $fuzzer"
		go test -run '^$' -fuzz "^$fuzzer\$" -fuzztime "$1" "$dir" || status=1
	done
done
exit $status
