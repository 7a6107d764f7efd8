version: "2"
run:
  tests: true
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, gocritic, intrange, misspell, nilerr, nolintlint, unconvert, unparam, usestdlibvars, wastedassign]
  settings:
    staticcheck:
      checks: [all]
    # The import table of docs/development.md. Each part is denied all of agent/ but what it is allowed.
    depguard:
      rules:
        vocabulary:
          files: ["**/agent/record/**", "**/agent/health/**", "**/agent/internal/**", "**/firewall/**", "**/rules/**", "!$test"]
          list-mode: lax
          deny: &upward [{pkg: spoofwall/agent, desc: see the import table in docs/development.md}]
        input:
          files: ["**/agent/input/**", "!$test"]
          list-mode: lax
          allow: [spoofwall/agent/record, spoofwall/agent/health, spoofwall/agent/internal, spoofwall/agent/input]
          deny: *upward
        identity:
          files: ["**/agent/identity/**", "!$test"]
          list-mode: lax
          allow: [spoofwall/agent/record, spoofwall/agent/health, spoofwall/agent/internal, spoofwall/agent/identity]
          deny: *upward
        policy:
          files: ["**/agent/policy/**", "!$test"]
          list-mode: lax
          allow: [spoofwall/agent/record]
          deny: *upward
        crawls:
          files: ["**/agent/crawls/**", "!$test"]
          list-mode: lax
          allow: [spoofwall/agent/record, spoofwall/agent/health, spoofwall/agent/internal]
          deny: *upward
        ledger:
          files: ["**/agent/ledger/**", "!$test"]
          list-mode: lax
          allow: [spoofwall/agent/record, spoofwall/agent/health, spoofwall/agent/internal, spoofwall/agent/policy, spoofwall/agent/ledger]
          deny: *upward
        cases:
          files: ["**/agent/cases/**", "!$test"]
          list-mode: lax
          allow: [spoofwall/agent/record, spoofwall/agent/health, spoofwall/agent/identity, spoofwall/agent/policy, spoofwall/agent/ledger]
          deny: *upward
        output:
          files: ["**/agent/output/**", "!$test"]
          list-mode: lax
          allow: [spoofwall/agent/record, spoofwall/agent/health, spoofwall/agent/internal, spoofwall/agent/ledger]
          deny: *upward
        serve:
          files: ["**/agent/serve/**", "!$test"]
          list-mode: lax
          allow: [spoofwall/agent/record, spoofwall/agent/health, spoofwall/agent/serve]
          deny: *upward
        review:
          files: ["**/agent/review/**", "**/agent/config/**", "**/agent/setup/**", "!$test"]
          list-mode: lax
          deny: [{pkg: spoofwall/agent/cli, desc: only main imports it}, {pkg: spoofwall/agent$, desc: only cli starts the daemon}]
        product:
          files: ["!**/lab/**", "!$test"]
          list-mode: lax
          deny: [{pkg: spoofwall/lab, desc: the lab is never linked into the product}]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
