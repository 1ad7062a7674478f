PKGS      ?= ./...
TESTFLAGS ?= -race
POSTGRES  ?= 18

# Debian keeps pgbouncer in /usr/sbin.
export PATH := $(PATH):/usr/sbin

# The tests mostly wait for servers, so more of them run at once than there are cores.
GO_TEST          = go test -count=1 -timeout 30m -p 3 -parallel 4 $(TESTFLAGS)
WITH_SERVERS     = go run ./test/cmd/withservers --postgres $(POSTGRES)
MODULES          = . $(patsubst %/go.mod,%,$(shell find $(wildcard test examples) -name go.mod))
LIBRARY          = $(addsuffix /...,$(wildcard ./migrations ./inbox ./outbox ./consumer ./relay ./effect)) ./test/compat ./test/languages
# Each of these runs three brokers, and beside other packages takes several times as long.
CLUSTER_SUITES   = ./test/chaos ./test/cluster
CONTAINER_SUITES = $(addsuffix /...,$(wildcard ./internal/harness/testenv ./test/redelivery))

GOLANGCI_VERSION = 2.12.2
GOLANGCI_PREFIX  = $(CURDIR)/bin/golangci-lint-$(GOLANGCI_VERSION)
GOLANGCI         = $(GOLANGCI_PREFIX)/bin/golangci-lint

SCHEMATHESIS_VERSION = 4.32.5
SCHEMATHESIS_PREFIX  = $(CURDIR)/bin/schemathesis-$(SCHEMATHESIS_VERSION)
SCHEMATHESIS         = $(SCHEMATHESIS_PREFIX)/bin/schemathesis

.PHONY: help build demo dev test test-library test-oldest test-containers servers tools vet lint

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build the commands into bin/
	go build -o bin/ ./cmd/...

demo: ## Watch a ledger keep exact balances through duplicates and a crash
	go run ./cmd/ledger demo

dev: build ## Run the demo, and leave its servers running with a console and traffic to look at
	bin/ledger demo --console bin/oncepost

test: tools ## Test against real PostgreSQL and Kafka (PKGS, TESTFLAGS, POSTGRES)
ifeq ($(PKGS),./...)
	$(WITH_SERVERS) $(GO_TEST) $$(go list ./... | grep -vE '/test/(chaos|cluster)$$')
	$(WITH_SERVERS) $(GO_TEST) -p 1 $(CLUSTER_SUITES)
else
	$(WITH_SERVERS) $(GO_TEST) $(PKGS)
endif

test-library: ## Test the library's packages alone, as with POSTGRES=15
	$(MAKE) test PKGS='$(LIBRARY)'

# The kit and the example take the consumer, the relay and effects through their usual paths.
test-oldest: ## Test the schema, the operator's SQL and a whole service on PostgreSQL 15
	$(MAKE) test POSTGRES=15 TESTFLAGS= PKGS='./migrations ./outbox ./inbox ./internal/admin ./test/compat ./test/kit ./examples/orders'

test-containers: ## Run the redelivery suite in locally built containers (Linux, root)
	test/containers/run $(WITH_SERVERS) $(GO_TEST) $(CONTAINER_SUITES)

.PHONY: test-versions
# The tests only drive other programs, so the race detector would find nothing.
test-versions: tools ## Run a smoke suite on Kafka 2.8 and 3.9, and see an older cluster refused
	$(WITH_SERVERS) go test -count=1 -parallel 3 -tags versions ./test/versions

.PHONY: test-openapi
test-openapi: tools $(SCHEMATHESIS) ## Send generated requests to ledger serve, with Schemathesis
	ONCEPOST_TEST_SCHEMATHESIS=$(SCHEMATHESIS) $(WITH_SERVERS) $(GO_TEST) -tags schemathesis -run Schemathesis ./test/requests

$(SCHEMATHESIS): | tools
	python3 -m venv $(SCHEMATHESIS_PREFIX)
	$(SCHEMATHESIS_PREFIX)/bin/pip install --quiet schemathesis==$(SCHEMATHESIS_VERSION)

DRIVER_PINS = examples/languages/requirements.txt examples/languages/package.json examples/languages/package-lock.json
DRIVERS     = $(CURDIR)/bin/drivers-$(word 1,$(shell cat $(DRIVER_PINS) | cksum))

.PHONY: test-languages
# The tests mostly drive other programs, so the race detector would find nothing.
test-languages: tools $(DRIVERS)/node_modules ## Call the SQL functions from Node and Python
	ONCEPOST_TEST_DRIVERS=$(DRIVERS) $(WITH_SERVERS) go test -count=1 -parallel 4 -tags languages ./test/languages

$(DRIVERS)/node_modules: | tools
	python3 -m venv $(DRIVERS)
	cp $(DRIVER_PINS) $(DRIVERS)
	$(DRIVERS)/bin/pip install --quiet --requirement $(DRIVERS)/requirements.txt
	cd $(DRIVERS) && npm ci --ignore-scripts --no-audit --no-fund

AXE_VERSION  = 4.14.1
AXE          = $(CURDIR)/bin/axe-core-$(AXE_VERSION)/axe.min.js
BROWSER_TEST = ONCEPOST_TEST_AXE=$(AXE) $(WITH_SERVERS) go -C test/browser test -count=1 -timeout 30m -parallel 6

.PHONY: test-browser bench-pages screenshot browser-tools
test-browser: browser-tools ## Do the operator's jobs in the console's pages, with Chromium and axe-core
	$(BROWSER_TEST) .

bench-pages: browser-tools ## Time each page of the console with a million quarantined records
	$(BROWSER_TEST) -v -tags long -run Million .

screenshot: browser-tools ## Redraw the README's screenshot after five minutes of traffic (PAGES=DIR adds every page)
	$(BROWSER_TEST) -tags screenshot -run Screenshots . -args -screenshot $(CURDIR)/docs/console.webp $(if $(PAGES),-every-page $(abspath $(PAGES)))

browser-tools: $(AXE)
	@test/scripts/install-tools browser

$(AXE): | tools
	mkdir -p $(dir $@)
	cd $(dir $@) && tar -xzf "$$(npm pack --silent axe-core@$(AXE_VERSION))" --strip-components 1 package/axe.min.js

servers: ## Start the test servers and print their variables, for plain go test
	@$(WITH_SERVERS)

tools: ## Install the programs that the tests need, if they are missing
	@test/scripts/install-tools

vet: ## Run go vet on every module
	@set -e; for module in $(MODULES); do echo "go vet $$module"; (cd $$module && go vet -tags long ./...); done

# The cache records absolute paths, so a shared one gives false findings once another checkout is deleted.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/golangci-lint-cache
lint: $(GOLANGCI) ## Run golangci-lint on every module (PKGS narrows it to part of the main one)
	@set -e; for module in $(if $(filter ./...,$(PKGS)),$(MODULES),.); do echo "golangci-lint $$module"; \
		(cd $$module && $(GOLANGCI) run --config $(CURDIR)/.golangci.yml $(PKGS)); done

$(GOLANGCI):
	if command -v micromamba >/dev/null; then \
		micromamba create --yes --quiet --prefix $(GOLANGCI_PREFIX) --override-channels --channel conda-forge golangci-lint=$(GOLANGCI_VERSION); \
	else \
		GOBIN=$(GOLANGCI_PREFIX)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_VERSION); \
	fi

ONLY       ?=
BENCHFLAGS ?=
BENCH_DIR   = $(CURDIR)/bin/bench

.PHONY: bench bench-docs bench-test bench-programs

bench: bench-programs ## Measure against the targets and the peers (ONLY=worker,relay; BENCHFLAGS=--help)
	$(BENCH_DIR)/bench run --dir $(BENCH_DIR) $(if $(ONLY),--only $(ONLY)) $(BENCHFLAGS)

bench-docs: bench-programs ## Copy the benchmark's last results into docs/performance.md
	$(BENCH_DIR)/bench publish --dir $(BENCH_DIR) docs/performance.md

bench-test: ## Test the benchmark's own checks and arithmetic
	go -C test/bench test ./...

bench-programs:
	go build -o $(BENCH_DIR)/ ./cmd/...
	go build -tags failpoints -o $(BENCH_DIR)/failpoints/ ./cmd/...
	go -C test/bench build -o $(BENCH_DIR)/ . ./peer

SEED     ?= 1
MESSAGES ?= 1000000
FAULTS   ?= 200
DURATION ?= 10m
RELAY    ?= both

# Only the tests in files with the tag, so that the others of their packages do not run again.
LONG_FILES = $(shell grep -rlE --include='*_test.go' --exclude-dir=browser '^//go:build (.* )?long( |$$)' .)
LONG_TESTS = $(shell grep -hoE '^func Test[A-Za-z0-9_]+' $(LONG_FILES) | cut -c6- | paste -sd '|' -)

.PHONY: chaos chaos-run test-long
chaos: test-long chaos-run ## Both of the next two

chaos-run: ## A million messages through 200 faults, on replicated servers (SEED, MESSAGES, FAULTS, DURATION, RELAY, ONLY)
	go test -count=1 -timeout 90m -v ./test/chaos -run '^TestLedgerSurvivesChaos$$' -postgres $(POSTGRES) \
		-seed $(SEED) -messages $(MESSAGES) -faults $(FAULTS) -duration $(DURATION) -relay $(RELAY) -only "$(ONLY)"

test-long: tools ## Run the trials that are too long or heavy for make test
	$(WITH_SERVERS) go test -count=1 -timeout 60m -p 1 -tags long -run '^($(LONG_TESTS))$$' $(sort $(dir $(LONG_FILES)))

VERSION   ?= $(shell git describe --tags --always --dirty)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

.PHONY: install dist test-install test-interop

install: ## Install both commands where go install puts them
	go install -buildvcs=auto ./cmd/...

dist: ## Build archives and checksums into dist/ (VERSION, PLATFORMS)
	@test -n '$(VERSION)' || { echo 'git knows no version here: run make dist VERSION=v1.2.3' >&2; exit 1; }
	rm -rf dist
	@set -e; for platform in $(PLATFORMS); do \
		os=$${platform%/*}; arch=$${platform#*/}; name=oncepost_$(VERSION)_$${os}_$$arch; echo "dist/$$name.tar.gz"; \
		CGO_ENABLED=0 GOOS=$$os GOARCH=$$arch go build -trimpath -o dist/$$name/ \
			-ldflags '-s -w -X github.com/oncepost/oncepost/internal/cli.version=$(VERSION)' ./cmd/...; \
		cp -R LICENSE $(wildcard README.md) docs dist/$$name/; \
		tar -C dist -czf dist/$$name.tar.gz $$name; rm -r dist/$$name; \
	done
	cd dist && shasum -a 256 *.tar.gz > SHA256SUMS

test-install: ## Install from an archive and from a clone of HEAD, and run the demo from each
	$(MAKE) dist PLATFORMS=$$(go env GOHOSTOS)/$$(go env GOHOSTARCH)
	test/scripts/check-install '$(VERSION)'

test-interop: tools ## Consume what the CloudEvents SDK, Watermill and others write
	$(WITH_SERVERS) go -C test/interop test -count=1 $(TESTFLAGS) ./...

SQLC_VERSION = v1.31.1

.PHONY: test-orm sqlc

test-orm: tools ## Run handlers that are written with GORM, sqlx and sqlc
	$(WITH_SERVERS) sh -c 'for module in test/orm examples/pricing; do go -C $$module test -count=1 $(TESTFLAGS) ./... || exit; done'

sqlc: ## Generate test/orm/sqlcstore again, from its SQL
	cd test/orm/sqlcstore && CGO_ENABLED=0 go run github.com/sqlc-dev/sqlc/cmd/sqlc@$(SQLC_VERSION) generate

APIDIFF_VERSION = v0.0.0-20261211212107-2c960c75c82f
APIDIFF         = $(CURDIR)/bin/apidiff-$(APIDIFF_VERSION)/apidiff
# -trimpath keeps the author's directories out of the snapshots.
RUN_APIDIFF     = CGO_ENABLED=0 GOFLAGS="$$(go env GOFLAGS) -trimpath" $(APIDIFF) -allow-internal
# The kit exports fakeprovider's types under names of its own.
PUBLIC          = console consumer consumer/consumersql consumer/registry consumer/registry/registrytest effect health inbox inbox/inboxhttp migrations outbox relay test/kit internal/harness/fakeprovider
API_SNAPSHOT    = test/compat/testdata/api/$$(basename $$package).export

.PHONY: api-check api-snapshot database-snapshot

api-check: $(APIDIFF) ## Fail if a program written against the last release could stop compiling
	@set -e; status=0; for package in $(PUBLIC); do \
		if [ ! -e $(API_SNAPSHOT) ]; then echo "$$package is new since the last release"; continue; fi; \
		broken=$$($(RUN_APIDIFF) -incompatible $(API_SNAPSHOT) ./$$package); \
		if [ -n "$$broken" ]; then printf '%s breaks the released API:\n%s\n' "$$package" "$$broken"; status=1; fi; \
	done; exit $$status

api-snapshot: $(APIDIFF) ## Record the public API, at a release
	@set -e; for package in $(PUBLIC); do $(RUN_APIDIFF) -w $(API_SNAPSHOT) ./$$package; done

database-snapshot: ## Record a database of this schema version, at a release
	$(WITH_SERVERS) go test -count=1 -tags snapshot -run TestWriteSnapshot ./test/compat

$(APIDIFF):
	GOBIN=$(dir $(APIDIFF)) go install golang.org/x/exp/cmd/apidiff@$(APIDIFF_VERSION)

DEPLOY_PACKAGES = docker-compose=2.40.1 kustomize=5.8.1
DEPLOY_TOOLS    = $(CURDIR)/bin/deploy-tools-$(word 1,$(shell echo $(DEPLOY_PACKAGES) | cksum))
PROMETHEUS      = $(CURDIR)/bin/prometheus/usr/bin
WITH_DEPLOY     = PATH="$(DEPLOY_TOOLS)/bin:$(PROMETHEUS):$$PATH"

.PHONY: test-deploy test-compose

# The tests only drive other programs, so the race detector would find nothing.
test-deploy: $(DEPLOY_TOOLS) $(PROMETHEUS) ## Check the grants, ACLs, alerts, dashboard and manifests in deploy/
	$(WITH_DEPLOY) go test -count=1 -tags deploy ./test/deploy
	cd test/deploy/manifests && $(WITH_DEPLOY) go test -count=1 .

test-compose: $(DEPLOY_TOOLS) ## Build the image and run the Compose stack on local images (Linux, root)
	$(WITH_DEPLOY) nice -n 3 test/deploy/with-images go test -count=1 -tags deploy ./test/deploy/compose

$(DEPLOY_TOOLS):
	@command -v micromamba >/dev/null || { echo "Install micromamba, which fetches $(DEPLOY_PACKAGES)" >&2; exit 1; }
	micromamba create --yes --quiet --prefix $@ --override-channels --channel conda-forge $(DEPLOY_PACKAGES)

# Unpacked and not installed, which would start a service.
$(PROMETHEUS):
	mkdir -p bin && cd bin && { apt-get download prometheus || { apt-get update -qq && apt-get download prometheus; }; }
	dpkg-deb --extract bin/prometheus_*.deb bin/prometheus && rm bin/prometheus_*.deb
