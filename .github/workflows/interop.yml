name: Interop

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: interop-${{ github.ref }}
  cancel-in-progress: true

jobs:
  soft-roce:
    name: make interop
    runs-on: ubuntu-24.04
    # The guest is made of Debian's packages. It needs no KVM and no privileges.
    container: golang:1.26-bookworm
    timeout-minutes: 30
    env:
      GOFLAGS: -buildvcs=false # the checkout belongs to another user than the container's
    steps:
      - uses: actions/checkout@v4
      - run: make interop
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: interop-pcaps
          path: build/guest/*.pcap
