version: "2"

run:
  build-tags: [deploy, snapshot]
  allow-parallel-runners: true
  relative-path-mode: cfg

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/oncepost/oncepost]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - forbidigo
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - makezero
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - testifylint
    - unconvert
    - usestdlibvars
    - wastedassign

  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [forbidigo]
        path-except: _test\.go$

  settings:
    errcheck:
      exclude-functions:
        - (github.com/jackc/pgx/v5.Tx).Rollback
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^time\.Sleep$
          msg: wait for a condition, as with testenv.Eventually
        - pattern: ^testing\.(T|TB|B|F)\.Skip(f|Now)?$
          msg: a test that lacks something fails; it never skips
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-keys-type
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: exported
          arguments: [disable-stuttering-check]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: time-equal
        - name: var-naming
    testifylint:
      disable: [float-compare, go-require]

    # The layers. In a rule the longest matching prefix decides, and an import
    # must pass every rule that covers its file. Test files are exempt.
    # test/layers checks what the packages link through internal.
    depguard:
      rules:
        library:
          list-mode: lax
          files: ["${config-path}/inbox/**", "${config-path}/outbox/**", "${config-path}/consumer/**", "${config-path}/relay/**", "${config-path}/effect/**", "!$test"]
          allow:
            - github.com/oncepost/oncepost/internal/
            - github.com/oncepost/oncepost/inbox$
            - github.com/oncepost/oncepost/outbox$
          deny:
            - { pkg: github.com/oncepost/oncepost/, desc: "the library's packages share only inbox, outbox and internal" }
            - { pkg: github.com/pressly/goose, desc: only migrations links goose }
        below-the-inbox:
          list-mode: lax
          files: ["${config-path}/outbox/**", "${config-path}/relay/**", "${config-path}/effect/**", "!$test"]
          deny:
            - { pkg: github.com/oncepost/oncepost/inbox, desc: only consumer and inboxhttp build on the inbox }
        migrations:
          list-mode: lax
          files: ["${config-path}/migrations/**", "!$test"]
          allow: [github.com/oncepost/oncepost/internal/]
          deny:
            - { pkg: github.com/oncepost/oncepost/, desc: migrations stands alone }
        no-kafka:
          list-mode: lax
          files: ["${config-path}/inbox/**", "${config-path}/outbox/**", "${config-path}/effect/**", "${config-path}/migrations/**", "!$test"]
          deny:
            - { pkg: github.com/twmb/franz-go, desc: only consumer and relay talk to Kafka }
        embeddable:
          list-mode: lax
          files: ["${config-path}/inbox/**", "${config-path}/outbox/**", "${config-path}/consumer/**", "${config-path}/relay/**", "${config-path}/effect/**", "${config-path}/migrations/**", "!$test"]
          deny:
            - { pkg: go.opentelemetry.io/otel/sdk, desc: "the library takes providers, and uses OpenTelemetry's API alone" }
            - { pkg: go.opentelemetry.io/otel/exporters, desc: exporters belong to the commands }
            - { pkg: github.com/twmb/franz-go/pkg/kfake, desc: kfake is for tests and the demo }
            - { pkg: github.com/oncepost/oncepost/internal/harness/servers, desc: throwaway servers are for tests and the demo }
        product:
          list-mode: lax
          files: ["$all", "!${config-path}/test/**", "!$test"]
          deny:
            - { pkg: github.com/testcontainers, desc: testcontainers is for test/ }
            - { pkg: github.com/oncepost/oncepost/test, desc: the product does not depend on its tests }
            - { pkg: github.com/oncepost/oncepost/internal/harness/testenv, desc: testenv is for tests }
        operator:
          list-mode: lax
          files: ["${config-path}/cmd/oncepost/**", "${config-path}/internal/**", "!$test"]
          deny:
            - { pkg: github.com/oncepost/oncepost/cmd/ledger, desc: "the operator's command and the plumbing know no ledger" }
        examples:
          list-mode: lax
          files: ["${config-path}/examples/**", "!$test"]
          deny:
            - { pkg: github.com/oncepost/oncepost/internal, desc: an example must work when copied into another module }
