version: "2"

run:
  build-tags: [long, verbs, interop, compat, rdmacore, stacks]

linters:
  default: standard
  enable:
    - bidichk
    - copyloopvar
    - durationcheck
    - errorlint
    - gocritic
    - intrange
    - makezero
    - misspell
    - nilerr
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      # What is printed for a person has nowhere to report its own failure.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      enable-default-rules: true
      rules:
        - name: var-naming
          arguments: [[QPS], []] # QPs are queue pairs, not queries per second
    testifylint:
      # A table test should report every wrong error, not stop at the first.
      disable: [require-error]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/hcasim/hcasim]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
