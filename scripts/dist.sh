#!/bin/sh
# Builds the release archive in dist/, and prints its path.
set -eu
cd "$(dirname "$0")/.."

version=${VERSION:-$(git describe --tags --always --dirty)}
name=hcasim-$version-$(go env GOOS)-$(go env GOARCH)
rm -rf dist
mkdir -p "dist/$name"

go build -trimpath -o "dist/$name/hcasim" ./cmd/hcasim
go run ./capi/internal/prebuild "dist/$name"
"dist/$name/hcasim" headers "dist/$name" >/dev/null
# The RTL is inside the command too; this copy is for editing, and --rtl.
git ls-files -z LICENSE README.md docs rtl scenarios capi/example ':!*.go' | xargs -0 cp --parents -t "dist/$name"

tar -C dist --sort=name --owner=0 --group=0 --numeric-owner -czf "dist/$name.tar.gz" "$name"
rm -r "dist/$name"
(cd dist && sha256sum "$name.tar.gz" >SHA256SUMS)
echo "dist/$name.tar.gz"
