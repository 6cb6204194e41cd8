name: Nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

env:
  SEEDS: 8000

jobs:
  regress:
    name: ${{ matrix.width }} bits, shard ${{ matrix.shard }}/4
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        width: [64, 128, 256, 512]
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - name: Run seeds that no earlier night has run
        env:
          WIDTH: ${{ matrix.width }}
          SHARD: ${{ matrix.shard }}
        run: >
          make regress ARGS="--seeds $SEEDS --first-seed $((GITHUB_RUN_NUMBER * SEEDS)) --shard $SHARD/4
          --param DATA_WIDTH=$WIDTH --junit junit.xml"
      - name: Keep the results, and the files of failing seeds
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: regress-${{ matrix.width }}-${{ matrix.shard }}
          path: |
            junit.xml
            regress-out/

  check:
    name: make ${{ matrix.target }}
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        target:
          - test-long
          - test-sameness
          - test-rdma-core
          - test-stacks
          - coverage
          - compat
          - formal
          - synth
          - timing
          - bench ARGS='adapter incast --check'
          - fuzz FUZZTIME=5m
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # compat unpacks the released commits
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - name: Install micromamba, which installs Yosys and a recent rdma-core
        if: contains(fromJSON('["formal", "synth", "test-rdma-core"]'), matrix.target) || matrix.target == 'timing'
        uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      # Tests run servers and small file systems in namespaces of their own.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: make ${{ matrix.target }}
      - name: Keep the inputs that a fuzzer failed on
        if: failure() && startsWith(matrix.target, 'fuzz')
        uses: actions/upload-artifact@v4
        with:
          name: fuzz-failures
          path: "**/testdata/fuzz/"
