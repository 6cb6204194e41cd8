#!/bin/sh
# Does what a new user does, outside the checkout and with empty caches:
# unpacks the release archive, installs the last commit from a git URL, and runs
# the README's example test in a module of its own.
#
#   scripts/check-install.sh dist/hcasim-*.tar.gz
set -eu
archive=$(realpath "$1")
cd "$(dirname "$0")/.."
checkout=$PWD
module=$(go list -m)
commit=$(git rev-parse HEAD)

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM
export HCASIM_CACHE="$work/cache"
unset HCASIM_SOCKET

step() { printf '\n== %s\n' "$*"; }

# shows TEXT COMMAND...: the command must succeed, and print the text.
shows() {
	text=$1
	shift
	"$@" >"$work/output" || { cat "$work/output"; return 1; }
	grep -F -- "$text" "$work/output" || { cat "$work/output"; echo "no '$text' from: $*"; return 1; }
}

# The client starts once the server says that it listens.
# shellcheck disable=SC2016 # for the inner shell
rping='HCASIM_NODE=a HCASIM_VERBOSE=1 rping -s -C 3 2>server.log &
until grep -qs "listening at" server.log; do kill -0 $!; sleep 0.1; done
HCASIM_NODE=b rping -c -v -V -C 3 -a 192.0.2.1
wait $!
rm server.log'

# try COMMAND: what must work wherever the command is.
try() {
	shows PASS "$1" run
	shows hcasim0 "$1" exec -- ibv_devinfo
	shows 'provider: hcasim;ofi_rxm' "$1" exec --netns -- fi_info -p hcasim
	shows 'ping data: rdma-ping-2' "$1" exec --netns -- timeout 120 sh -ec "$rping"
}

# try_header COMMAND FOLDER EXAMPLE: the C example builds with the pkg-config file in that folder, and runs.
try_header() {
	# shellcheck disable=SC2046 # the flags are several words
	cc "$3" -o "$work/notify" $(PKG_CONFIG_PATH=$2 pkg-config --cflags --libs hcasimdv)
	shows 'delivered: hello' "$1" exec -- "$work/notify"
}

# Go fetches this module from a local repository, and the others from the
# module cache, so nothing from here on uses the network.
go mod download
git init -q --bare "$work/origin.git"
git -C "$work/origin.git" fetch -q --update-shallow "$checkout" HEAD:refs/heads/main
git -C "$work/origin.git" symbolic-ref HEAD refs/heads/main
downloads=$(go env GOMODCACHE)/cache/download
export GIT_ALLOW_PROTOCOL=file GIT_CONFIG_COUNT=1 \
	GIT_CONFIG_KEY_0="url.file://$work/origin.git.insteadOf" GIT_CONFIG_VALUE_0="https://$module"
export GOPROXY="file://$downloads" GONOPROXY="$module" GOSUMDB=off \
	GOMODCACHE="$work/modules" GOFLAGS='-modcacherw -trimpath' GOBIN="$work/bin"
cd "$work"

step "The release archive"
tar -xzf "$archive"
release=$work/$(basename "$archive" .tar.gz)
try "$release/hcasim"
try_header "$release/hcasim" "$release/lib/pkgconfig" "$release/capi/example/notify.c"
shows PASS "$release/hcasim" run --rtl "$release/rtl" "$release/scenarios/late-receive.yaml"
for built in "$HCASIM_CACHE"/verbs-*; do
	[ ! -e "$built" ] || { echo "the command built a library instead of using the archive's"; exit 1; }
done

step "go install from a git URL"
go install "$module/cmd/hcasim@$commit"
try "$GOBIN/hcasim"
try_header "$GOBIN/hcasim" "$("$GOBIN/hcasim" headers prefix)" "$checkout/capi/example/notify.c"

step "The README's example, in a module of its own"
mkdir example
cd example
go mod init example.com/example
# shellcheck disable=SC2016 # the backquotes are Markdown's
sed -n '/^```go$/,/^```$/{/^```/!p}' "$checkout/README.md" >example_test.go
go get "$module@$commit"
shows '--- PASS' go test -mod=mod -count=1 -v .
