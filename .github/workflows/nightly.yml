name: Nightly regression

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
        width: [64, 256, 512]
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

  coverage:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: make coverage
