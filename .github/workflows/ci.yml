name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

env:
  # The same servers as .ci/run uses.
  ONCEPOST_TEST_SERVERS: local

jobs:
  make:
    name: make ${{ matrix.targets }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        targets:
          - vet lint api-check
          - test
          - test-library POSTGRES=15
          - test-interop test-openapi test-orm
          - test-install
          - dist
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # versions come from tags
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
          check-latest: true
          cache-dependency-path: "**/go.sum"
      # Its PostgreSQL builds have the backup tools that some tests need.
      - uses: mamba-org/setup-micromamba@v2
      - run: make ${{ matrix.targets }}
