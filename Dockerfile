ARG BUILD_IMAGE=golang:1.26-bookworm
ARG RUNTIME_IMAGE=debian:bookworm-slim

FROM --platform=$BUILDPLATFORM ${BUILD_IMAGE} AS build
ARG TARGETOS TARGETARCH
ARG VERSION=dev
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/tfagent ./cmd/agent

FROM ${RUNTIME_IMAGE}
# The engines fetch modules with git and ssh, and ssh refuses a user ID that has no name.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 65532 --no-create-home --no-log-init --home-dir /work/.home tfagent \
    && install -d -m 1777 /work
COPY --from=build /out/ /usr/local/bin/
ARG VERSION=dev
LABEL org.opencontainers.image.title=tfagent \
      org.opencontainers.image.description="Runs Terraform and OpenTofu inside Kubernetes" \
      org.opencontainers.image.source=https://github.com/tfagent/tfagent \
      org.opencontainers.image.licenses=Apache-2.0 \
      org.opencontainers.image.version=$VERSION
ENV TFAGENT_WORK_DIR=/work
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/tfagent"]
