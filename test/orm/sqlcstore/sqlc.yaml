# `make sqlc` generates the Go files here.
version: "2"
sql:
  - engine: postgresql
    schema: schema.sql
    queries: query.sql
    gen:
      go:
        package: sqlcstore
        out: .
        emit_prepared_queries: true
