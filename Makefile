# Every target installs the tools that it needs; see scripts/install.sh.

export PATH := $(CURDIR)/build/tools/bin:$(PATH)
INSTALL := scripts/install.sh
HCASIM  := build/hcasim

RTL         := -F rtl/hca.f
LINT_BUILDS := DATA_WIDTH=64 DATA_WIDTH=128 DATA_WIDTH=256 DATA_WIDTH=512 IMMEDIATE=0 GID_TABLE=0 CONGESTION=0
LINT_SHELLS := DATA_WIDTH=64 AXIL_WIDTH=32 MAX_BURST_BYTES=64

.DEFAULT_GOAL := help
.PHONY: help build run test test-long test-tools lint lint-go lint-rtl lint-workflows clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build the command, as build/hcasim
	@$(INSTALL) simulator
	go build -o $(HCASIM) ./cmd/hcasim

run: build ## Run the built-in scenario, or those in FILES
	$(HCASIM) run $(FILES)

test-tools:
	@$(INSTALL) simulator tshark verbs-programs

# The packages in which goroutines share state are tested under the race detector, and only so.
CONCURRENT := /(cosim|driver|internal/cache)(/|$$)|/tb$$

# The time limits leave room for building the models on a first run.
test: test-tools ## Run the tests
	go test -timeout 20m -race $$(go list ./... | grep -E '$(CONCURRENT)')
	go test -timeout 20m $$(go list ./... | grep -vE '$(CONCURRENT)')

test-long: test-tools ## Run the tests, with the long ones
	go test -timeout 60m -tags long ./...

.PHONY: test-sameness

test-sameness: ## Check that seeds give the same events on one thread and on two, and with blocks that sleep and without
	@$(INSTALL) simulator
	go test -count=1 -timeout 60m -v -run ThreadsChangeNoEvent ./tb/internal/regress -same-seeds 2000
	go test -count=1 -timeout 60m -run SleepingBlocksChangeNoEvent ./tb/internal/regress -same-seeds 200

.PHONY: fuzz
FUZZTIME := 1m

fuzz: ## Run every fuzzer, each for FUZZTIME
	@$(INSTALL) simulator
	scripts/fuzz.sh $(FUZZTIME)

.PHONY: compat planted

compat: ## Try today's tree against each release: names, scenario files, driver, socket and RTL
	@$(INSTALL) simulator apidiff
	go test -count=1 -timeout 30m -tags compat ./tb/compat

planted: ## Plant six bugs as people make them in the released RTL, and see the regression catch each
	@$(INSTALL) simulator
	go test -count=1 -timeout 60m -tags compat,long -run Planted ./tb/compat

.PHONY: formal synth timing

formal: ## Prove the common cells, the clock crossings, the ring arithmetic and the CQE writer's ordering rule
	@$(INSTALL) yosys
	tb/formal/prove.sh $(ARGS)

synth: ## Synthesize for UltraScale+, and report each module's size
	@$(INSTALL) yosys
	go run ./tb/tools/synth $(ARGS)

timing: ## Report each module's worst path on Artix-7 cells, without wires
	@$(INSTALL) yosys
	go run ./tb/tools/synth -timing $(ARGS)

.PHONY: regress coverage mutate

regress: build ## Run the random regression, with the flags in ARGS
	$(HCASIM) regress $(ARGS)

coverage: test-tools ## Measure RTL line coverage and the functional bins
	rm -rf build/coverage
	HCASIM_COVERAGE=$(CURDIR)/build/coverage go test -count=1 -timeout 60m ./...
	go run ./tb/tools/coverage -dir build/coverage

mutate: build ## Plant faults in the RTL, and count those that the regression catches
	go run ./tb/tools/mutate -hcasim $(HCASIM) -dir build/mutate $(ARGS)

.PHONY: bench bench-cocotb lint-cxx lint-python
COCOTB   := $(CURDIR)/build/tools/cocotb
BASELINE := tb/internal/bench/baseline

bench: build ## Measure the adapter and the simulator, with the arguments in ARGS
	$(HCASIM) bench $(ARGS)

bench-cocotb: build lint-python ## Compare the simulator with cocotb, both on conda-forge's Verilator
	PATH=$(COCOTB)/bin:$$PATH $(HCASIM) bench cocotb

# Not part of lint, which must work without conda-forge.
lint-python:
	@$(INSTALL) cocotb
	cd $(BASELINE) && $(COCOTB)/bin/ruff check && $(COCOTB)/bin/ruff format --check && $(COCOTB)/bin/mypy

lint-cxx:
	@$(INSTALL) simulator
	@mkdir -p build
	verilator --cc --prefix Vtop --top-module hca_top --trace-fst -Wno-fatal --Mdir build/lint-cxx $(RTL)
	g++ -std=gnu++17 -fsyntax-only -Wall -Wextra -Wshadow -Werror -DVM_TRACE=1 -DVM_COVERAGE=1 -isystem build/lint-cxx \
		$(foreach dir,include include/vltstd,-isystem "$$(verilator --getenv VERILATOR_ROOT)/$(dir)") \
		-Icosim/internal/model cosim/internal/model/cxx/library.cpp $(BASELINE)/bare.cpp

.PHONY: interop test-rdma-core test-stacks lint-c

# Not part of test, which must work without conda-forge.
test-rdma-core: ## Test the C library under rdma-core 65 and the current libfabric, from conda-forge
	@$(INSTALL) simulator tshark rdma-core libfabric
	go test -count=1 -timeout 20m -tags rdmacore -run Newest ./capi

test-stacks: ## Run librdmacm, perftest, DAT, libfabric, UCX, Open MPI and fio on the RTL, also with loss
	@$(INSTALL) simulator tshark stacks
	go test -count=1 -timeout 40m -tags stacks -run 'TestStacks|TestMPI' ./capi

interop: ## Run the RTL against Linux Soft-RoCE in a QEMU guest
	@$(INSTALL) simulator tshark guest
	tb/interop/guest/build.sh build/guest
	go test -count=1 -timeout 30m -v -tags interop ./tb/interop

lint-c:
	@$(INSTALL) provider
	gcc -std=gnu2x -D_GNU_SOURCE -Wall -Wextra -Wshadow -Werror -fsyntax-only -Icapi/verbs \
		capi/verbs/*.c capi/clock/*.c capi/rdmacm/*.c capi/fabric/*.c capi/example/*.c \
		capi/testdata/*.c capi/testdata/clock/*.c capi/testdata/fabric/*.c capi/testdata/plugin/*.c tb/interop/guest/*.c internal/launch/*.c
	g++ -std=c++11 -Wall -Wextra -Wshadow -Werror -fsyntax-only -x c++ capi/verbs/infiniband/hcasimdv.h

lint: lint-go lint-c lint-rtl lint-cxx lint-workflows ## Lint the Go, C and C++ code, the RTL and the workflows

lint-go:
	@$(INSTALL) verbs golangci-lint
	go vet -tags long,verbs,interop,compat,rdmacore,stacks ./...
	golangci-lint run

lint-rtl:
	@$(INSTALL) simulator
	@set -e; for build in $(LINT_BUILDS:%='hca_top -G%') $(LINT_SHELLS:%='hca_shell -G%'); do \
		echo "verilator --lint-only -Wall --top-module $$build"; \
		verilator --lint-only -Wall --top-module $$build $(RTL); \
	done

lint-workflows:
	@$(INSTALL) actionlint
	actionlint

.PHONY: dist check-install

dist: ## Build a release archive in dist/
	@$(INSTALL) provider
	scripts/dist.sh

check-install: dist ## Try the archive, go install and the README's example as a new user would
	@$(INSTALL) simulator verbs-programs
	scripts/check-install.sh dist/hcasim-*.tar.gz

clean: ## Remove build/, with the tools installed there, and dist/
	rm -rf build dist
