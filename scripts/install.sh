#!/bin/sh
# Installs each named tool that is missing, saying so first.
#
#   scripts/install.sh simulator tshark
#
# System packages come from apt-get, through sudo if need be. Where that is not
# possible, and for tools that Debian lacks, they go under build/tools, which
# the Makefile puts on PATH. To add a tool, add a case to need().
set -eu

tools=$(cd "$(dirname "$0")/.." && pwd)/build/tools
PATH=$tools/bin:$PATH
golangci_lint_version=v2.12.2
actionlint_version=v1.7.12
apidiff_version=v0.0.0-20261121134650-e1094eeca1b5

say() { echo "install: $*" >&2; }
die() { say "$*"; exit 2; }
have() { for command; do command -v "$command" >/dev/null || return 1; done; }
have_header() { echo "#include <$1>" | g++ -E -x c++ - >/dev/null 2>&1; }

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# sudo may ask for a password only where someone can type it.
can_apt() {
	have apt-get || return 1
	[ "$(id -u)" = 0 ] || { have sudo && { sudo -n true 2>/dev/null || { [ -t 0 ] && sudo -v; }; }; }
}

# debian PACKAGE...
debian() {
	can_apt || die "cannot install $* without apt-get and root. On Debian or Ubuntu, run: sudo apt-get install $*"
	say "installing $* with apt-get"
	if [ -z "${apt_updated:-}" ]; then
		# One unreachable source need not matter; the install below decides.
		as_root apt-get -qq -o DPkg::Lock::Timeout=300 update >&2 || true
		apt_updated=yes
	fi
	as_root env DEBIAN_FRONTEND=noninteractive \
		apt-get -qq -o DPkg::Lock::Timeout=300 install -y --no-install-recommends "$@" >/dev/null
}

# conda_forge NAME PACKAGE...: makes the environment build/tools/NAME, once.
conda_forge() {
	prefix=$tools/$1
	shift
	[ ! -e "$prefix/.complete" ] || return 0
	have micromamba || die "need micromamba on PATH to install $* from conda-forge." \
		"It is one file and needs no root: see 'Micromamba Installation' in the Mamba documentation."
	say "installing $* from conda-forge into $prefix"
	rm -rf "$prefix"
	micromamba create -q -y -p "$prefix" --override-channels -c conda-forge "$@" >&2
	touch "$prefix/.complete"
}

# expose NAME COMMAND...: puts commands of that environment on the Makefile's PATH.
expose() {
	prefix=$tools/$1
	shift
	mkdir -p "$tools/bin"
	for command; do ln -sf "$prefix/bin/$command" "$tools/bin/$command"; done
}

# go_tool PACKAGE@VERSION
go_tool() {
	say "building $1 into $tools/bin"
	GOBIN=$tools/bin go install "$1"
}

need() {
	case $1 in
	compiler)
		have gcc g++ && have_header zlib.h || debian g++ zlib1g-dev
		;;
	simulator)
		need compiler
		if have verilator; then
			:
		elif ! can_apt && have micromamba; then
			conda_forge verilator verilator
			expose verilator verilator verilator_coverage
		else
			debian verilator
		fi
		# Later Verilators compress waveforms with the system's LZ4.
		if [ -d "$(verilator --getenv VERILATOR_ROOT)/include/fstcpp" ]; then
			have_header lz4.h || debian liblz4-dev
		fi
		;;
	cocotb)
		need compiler
		conda_forge cocotb 'cocotb>=2,<3' 'verilator>=5.036' ruff mypy
		;;
	yosys)
		# Debian's Yosys has no read_slang.
		conda_forge yosys 'yosys>=0.69' python
		expose yosys yosys yosys-smtbmc
		have z3 || debian z3
		;;
	tshark)
		have tshark || debian tshark
		;;
	verbs)
		need compiler
		have_header infiniband/verbs.h || debian libibverbs-dev
		;;
	provider)
		need verbs
		have_header rdma/providers/fi_prov.h || debian libfabric-dev
		;;
	verbs-programs)
		need provider
		have ibv_devinfo ib_write_bw ss unshare setpriv pkg-config && [ -e /usr/share/doc/rdma-core/tests/run_tests.py ] ||
			debian ibverbs-utils perftest python3-pyverbs iproute2 util-linux pkg-config
		have rping dtest fi_pingpong && have_header rdma/rdma_cma.h ||
			debian rdmacm-utils dapl2-utils libfabric-bin librdmacm-dev
		;;
	stacks)
		need verbs-programs
		have ucx_perftest mpirun mpicc fio || debian ucx-utils openmpi-bin libopenmpi-dev fio
		;;
	rdma-core)
		need verbs-programs
		conda_forge rdma-core rdma-core=65
		;;
	libfabric)
		need verbs-programs
		conda_forge libfabric libfabric
		;;
	guest)
		need verbs
		have qemu-system-x86_64 ss xz rping && [ -e /etc/libibverbs.d/rxe.driver ] ||
			debian qemu-system-x86 iproute2 xz-utils ibverbs-providers rdmacm-utils
		# The kernel is only downloaded, but apt must know its current version.
		[ -d build/guest/packages ] || [ -n "${apt_updated:-}" ] || ! can_apt || as_root apt-get -qq update >&2 || true
		;;
	golangci-lint)
		# Version 1 cannot read the configuration.
		golangci-lint fmt --help >/dev/null 2>&1 ||
			go_tool github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$golangci_lint_version
		;;
	apidiff)
		have apidiff || go_tool golang.org/x/exp/cmd/apidiff@$apidiff_version
		;;
	actionlint)
		have actionlint || go_tool github.com/rhysd/actionlint/cmd/actionlint@$actionlint_version
		;;
	*)
		die "no recipe for $1"
		;;
	esac
}

for tool; do need "$tool"; done
