version: "2"

run:
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - asciicheck
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - makezero
    - nilnesserr
    - nolintlint
    - revive
    - sloglint
    - unconvert
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - (io.Closer).Close
    nolintlint:
      require-explanation: true
      require-specific: true
    sloglint:
      no-global: all
    # Imports go one way. In each rule the longer prefix wins, so a folder may
    # import only those parts of this module that it lists.
    depguard:
      rules:
        api:
          list-mode: lax
          files: ["${base-path}/api/**"]
          deny: [{pkg: github.com/glassbox/glassbox/, desc: imports go one way}]
          allow:
            - github.com/glassbox/glassbox/api
            - github.com/glassbox/glassbox/dashboards
            - github.com/glassbox/glassbox/hostagent
            - github.com/glassbox/glassbox/ledger
            - github.com/glassbox/glassbox/export
            - github.com/glassbox/glassbox/internal
            - github.com/glassbox/glassbox/proto
        hostagent:
          list-mode: lax
          files: ["${base-path}/hostagent/**"]
          deny: [{pkg: github.com/glassbox/glassbox/, desc: imports go one way}]
          allow:
            - github.com/glassbox/glassbox/hostagent
            - github.com/glassbox/glassbox/collectors
            - github.com/glassbox/glassbox/ledger
            - github.com/glassbox/glassbox/internal
            - github.com/glassbox/glassbox/proto
        guest:
          list-mode: lax
          files: ["${base-path}/guest/**"]
          deny: [{pkg: github.com/glassbox/glassbox/, desc: imports go one way}]
          allow:
            - github.com/glassbox/glassbox/guest
            - github.com/glassbox/glassbox/collectors
            - github.com/glassbox/glassbox/internal
            - github.com/glassbox/glassbox/proto
        collectors:
          list-mode: lax
          files: ["${base-path}/collectors/**"]
          deny: [{pkg: github.com/glassbox/glassbox/, desc: imports go one way}]
          allow:
            - github.com/glassbox/glassbox/collectors
            - github.com/glassbox/glassbox/internal
            - github.com/glassbox/glassbox/proto
        ledger:
          list-mode: lax
          files: ["${base-path}/ledger/**"]
          deny: [{pkg: github.com/glassbox/glassbox/, desc: imports go one way}]
          allow:
            - github.com/glassbox/glassbox/ledger
            - github.com/glassbox/glassbox/internal
            - github.com/glassbox/glassbox/proto
        export:
          list-mode: lax
          files: ["${base-path}/export/**"]
          deny: [{pkg: github.com/glassbox/glassbox/, desc: imports go one way}]
          allow:
            - github.com/glassbox/glassbox/export
            - github.com/glassbox/glassbox/ledger
            - github.com/glassbox/glassbox/internal
            - github.com/glassbox/glassbox/proto
        dashboards:
          list-mode: lax
          files: ["${base-path}/dashboards/**"]
          deny: [{pkg: github.com/glassbox/glassbox/, desc: imports go one way}]
          allow:
            - github.com/glassbox/glassbox/dashboards
            - github.com/glassbox/glassbox/internal
            - github.com/glassbox/glassbox/proto
        sdk:
          list-mode: lax
          files: ["${base-path}/sdk/**"]
          deny: [{pkg: github.com/glassbox/glassbox/, desc: imports go one way}]
          allow:
            - github.com/glassbox/glassbox/sdk
            - github.com/glassbox/glassbox/internal
            - github.com/glassbox/glassbox/proto
        internal:
          list-mode: lax
          files: ["${base-path}/internal/**"]
          deny: [{pkg: github.com/glassbox/glassbox/, desc: imports go one way}]
          allow:
            - github.com/glassbox/glassbox/internal
            - github.com/glassbox/glassbox/proto
        proto:
          list-mode: lax
          files: ["${base-path}/proto/**"]
          deny: [{pkg: github.com/glassbox/glassbox/, desc: imports go one way}]
          allow:
            - github.com/glassbox/glassbox/proto
        verifier:
          list-mode: lax
          files:
            - "${base-path}/ledger/bundle/**"
            - "${base-path}/ledger/internal/archive/**"
            - "${base-path}/ledger/internal/chain/**"
            - "${base-path}/ledger/internal/stamp/**"
            - "${base-path}/ledger/internal/wire/**"
            - "${base-path}/ledger/record/**"
            - "${base-path}/ledger/verify/**"
            - "!$test"
          deny:
            - {pkg: github.com/glassbox/glassbox/, desc: checking evidence must not depend on storage}
            - {pkg: github.com/transparency-dev/tessera, desc: the verifier shares no code with the log's writer}
            - {pkg: github.com/sigstore, desc: the verifier shares no code with the signer}
          allow:
            - github.com/glassbox/glassbox/internal/escape
            - github.com/glassbox/glassbox/ledger/bundle
            - github.com/glassbox/glassbox/ledger/internal/archive
            - github.com/glassbox/glassbox/ledger/internal/chain
            - github.com/glassbox/glassbox/ledger/internal/stamp
            - github.com/glassbox/glassbox/ledger/internal/wire
            - github.com/glassbox/glassbox/ledger/record
            - github.com/glassbox/glassbox/ledger/verify
            - github.com/glassbox/glassbox/proto
        verifier-hashes:
          list-mode: lax
          files: ["${base-path}/ledger/verify/**", "!$test"]
          deny: [{pkg: github.com/glassbox/glassbox/ledger/internal/chain, desc: the verifier recomputes hashes with its own code}]
  exclusions:
    generated: strict
    presets: [std-error-handling, common-false-positives]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/glassbox/glassbox]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
