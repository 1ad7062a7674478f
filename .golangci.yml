version: "2"

run:
  build-tags: [deploy, languages, long, screenshot, snapshot, versions]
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

    # The floors of docs/architecture.md. In a rule the longest matching prefix
    # decides, and an import must pass every rule that covers its file. Test files
    # are exempt. test/layers checks what the packages link through one another.
    depguard:
      rules:
        operator:
          list-mode: lax
          files: ["${config-path}/cmd/oncepost/**", "!$test"]
          deny:
            - { pkg: github.com/jackc/pgx, desc: "queries go through internal/admin" }
            - { pkg: github.com/twmb/franz-go, desc: "Kafka requests go through internal/admin" }
            - { pkg: github.com/oncepost/oncepost/internal/store, desc: "the stores are reached through internal/admin" }
            - { pkg: github.com/oncepost/oncepost/cmd/ledger, desc: "the operator's command knows no ledger" }
        public:
          list-mode: lax
          files: ["${config-path}/inbox/**", "${config-path}/outbox/**", "${config-path}/consumer/**", "${config-path}/relay/**", "${config-path}/effect/**", "${config-path}/migrations/**", "${config-path}/health/**", "!$test"]
          allow:
            - github.com/oncepost/oncepost/internal/
            - github.com/oncepost/oncepost/inbox$
            - github.com/oncepost/oncepost/consumer$
            - github.com/oncepost/oncepost/consumer/registry$
            - github.com/oncepost/oncepost/outbox$
          deny:
            - { pkg: github.com/oncepost/oncepost/, desc: "the public packages share only inbox and the floors below" }
            - { pkg: github.com/oncepost/oncepost/internal/admin, desc: "only programs and the console use internal/admin" }
            - { pkg: github.com/oncepost/oncepost/internal/cli, desc: "flags belong to the programs" }
        console:
          list-mode: lax
          files: ["${config-path}/console/**", "!$test"]
          allow:
            - github.com/oncepost/oncepost/console/
            - github.com/oncepost/oncepost/internal/
          deny:
            - { pkg: github.com/oncepost/oncepost/, desc: "the console builds on internal/admin, and on no public package" }
            - { pkg: github.com/oncepost/oncepost/internal/cli, desc: "flags belong to the programs" }
            - { pkg: go.opentelemetry.io/otel/sdk, desc: "the library takes providers, and uses OpenTelemetry's API alone" }
        console-fronts:
          list-mode: lax
          files: ["${config-path}/console/internal/api/**", "${config-path}/console/internal/pages/**", "!$test"]
          deny:
            - { pkg: github.com/jackc/pgx, desc: "reads go through view, which checks roles and hides content" }
            - { pkg: github.com/twmb/franz-go, desc: "reads go through view, which checks roles and hides content" }
            - { pkg: github.com/oncepost/oncepost/console/internal/backend, desc: "reads go through view, and changes through repair" }
        below-the-inbox:
          list-mode: lax
          files: ["${config-path}/outbox/**", "${config-path}/relay/**", "${config-path}/effect/**", "${config-path}/migrations/**", "${config-path}/health/**", "!$test"]
          deny:
            - { pkg: github.com/oncepost/oncepost/inbox, desc: "only consumer and inboxhttp build on the inbox" }
        use-cases:
          list-mode: lax
          files: ["${config-path}/internal/admin/**", "${config-path}/internal/eventrecord/**", "${config-path}/internal/apply/**", "${config-path}/internal/location/**", "${config-path}/internal/readiness/**", "!$test"]
          allow:
            - github.com/oncepost/oncepost/internal/
          deny:
            - { pkg: github.com/oncepost/oncepost/, desc: "a use case imports only the stores and the ground" }
            - { pkg: github.com/oncepost/oncepost/internal/cli, desc: "flags and printing belong to the programs" }
        stores:
          list-mode: lax
          files: ["${config-path}/internal/store/**", "!$test"]
          allow:
            - github.com/oncepost/oncepost/internal/
          deny:
            - { pkg: github.com/oncepost/oncepost/, desc: "a store imports only other stores and the ground" }
            - { pkg: github.com/oncepost/oncepost/internal/admin, desc: "a store is below the use cases" }
            - { pkg: github.com/oncepost/oncepost/internal/apply, desc: "a store is below the use cases" }
            - { pkg: github.com/oncepost/oncepost/internal/cli, desc: "flags and printing belong to the programs" }
        ground:
          list-mode: lax
          files: ["${config-path}/internal/txn/**", "${config-path}/internal/pg/**", "${config-path}/internal/sqlscan/**", "${config-path}/internal/sqltx/**", "${config-path}/internal/kafka/**", "${config-path}/internal/prose/**", "${config-path}/internal/safetext/**", "${config-path}/internal/outage/**", "${config-path}/internal/telemetry/**", "${config-path}/internal/identity/**", "${config-path}/internal/fingerprint/**", "${config-path}/internal/debezium/**", "${config-path}/internal/request/**", "${config-path}/internal/due/**", "${config-path}/internal/failpoint/**", "${config-path}/internal/moment/**", "${config-path}/internal/reportjson/**", "${config-path}/internal/tokenfile/**", "!$test"]
          allow:
            - github.com/oncepost/oncepost/internal/txn$
            - github.com/oncepost/oncepost/internal/pg$
            - github.com/oncepost/oncepost/internal/sqlscan$
            - github.com/oncepost/oncepost/internal/kafka$
            - github.com/oncepost/oncepost/internal/prose$
            - github.com/oncepost/oncepost/internal/safetext$
            - github.com/oncepost/oncepost/internal/outage$
            - github.com/oncepost/oncepost/internal/telemetry$
            - github.com/oncepost/oncepost/internal/identity$
            - github.com/oncepost/oncepost/internal/fingerprint$
            - github.com/oncepost/oncepost/internal/request$
            - github.com/oncepost/oncepost/internal/failpoint$
          deny:
            - { pkg: github.com/oncepost/oncepost/, desc: "the ground imports only the ground" }
        flags:
          list-mode: lax
          files: ["${config-path}/internal/cli/**", "!$test"]
          allow:
            - github.com/oncepost/oncepost/internal/
          deny:
            - { pkg: github.com/oncepost/oncepost/, desc: "the programs' shared flags import only the stores and the ground" }
            - { pkg: github.com/oncepost/oncepost/internal/admin, desc: "the ledger links this package too" }
            - { pkg: github.com/oncepost/oncepost/internal/apply, desc: "only consumer applies batches" }
        no-kafka:
          list-mode: lax
          files: ["${config-path}/inbox/**", "${config-path}/outbox/**", "${config-path}/effect/**", "${config-path}/migrations/**", "${config-path}/health/**", "${config-path}/internal/apply/**", "${config-path}/internal/location/**", "${config-path}/internal/readiness/**", "${config-path}/internal/store/**", "${config-path}/internal/txn/**", "${config-path}/internal/pg/**", "!$test"]
          deny:
            - { pkg: github.com/twmb/franz-go, desc: "this package knows no Kafka client" }
            - { pkg: github.com/oncepost/oncepost/internal/kafka, desc: "this package knows no Kafka client" }
        embeddable:
          list-mode: lax
          files: ["${config-path}/inbox/**", "${config-path}/outbox/**", "${config-path}/consumer/**", "${config-path}/relay/**", "${config-path}/effect/**", "${config-path}/migrations/**", "${config-path}/health/**", "${config-path}/internal/apply/**", "${config-path}/internal/store/**", "!$test"]
          deny:
            - { pkg: go.opentelemetry.io/otel/sdk, desc: "the library takes providers, and uses OpenTelemetry's API alone" }
            - { pkg: go.opentelemetry.io/otel/exporters, desc: "exporters belong to the commands" }
        product:
          list-mode: lax
          files: ["$all", "!${config-path}/test/**", "!${config-path}/internal/harness/**", "!${config-path}/cmd/ledger/internal/demo/**", "!$test"]
          deny:
            - { pkg: github.com/testcontainers, desc: "testcontainers is for test/" }
            - { pkg: github.com/twmb/franz-go/pkg/kfake, desc: "kfake is for tests and the demo" }
            - { pkg: github.com/oncepost/oncepost/test, desc: "the product does not depend on its tests" }
            - { pkg: github.com/oncepost/oncepost/internal/harness, desc: "the harness is for tests and the demo" }
        examples:
          list-mode: lax
          files: ["${config-path}/examples/**", "!$test"]
          deny:
            - { pkg: github.com/oncepost/oncepost/internal, desc: "an example must work when copied into another module" }
