# From the repository's root: docker build --file deploy/Dockerfile --tag oncepost .
ARG GO_IMAGE=golang:1.26
ARG BASE_IMAGE=scratch

FROM ${GO_IMAGE} AS build
WORKDIR /src
COPY . .
ARG VERSION
RUN CGO_ENABLED=0 go build -trimpath -buildvcs=false -o /out/ \
    -ldflags "-s -w -X github.com/oncepost/oncepost/internal/cli.version=${VERSION}" ./cmd/...

FROM ${BASE_IMAGE}
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ /usr/local/bin/
# A number, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/oncepost"]
CMD ["--help"]
