ARG BUILD_IMAGE=golang:1.26-bookworm
ARG RUNTIME_IMAGE=debian:bookworm-slim
# An image with /usr/local/bin/tofu, such as one of OpenTofu's "-minimal" images.
ARG OPENTOFU_IMAGE=no-opentofu

FROM --platform=$BUILDPLATFORM ${BUILD_IMAGE} AS build
ARG TARGETOS TARGETARCH
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/tfagent ./cmd/agent

# COPY cannot be conditional, so without OpenTofu it copies the base's own, empty, /usr/local/bin.
FROM ${RUNTIME_IMAGE} AS no-opentofu

FROM ${OPENTOFU_IMAGE} AS opentofu

FROM ${RUNTIME_IMAGE}
# The engines fetch modules with git, git-lfs and ssh. Nothing may gain rights, even where a pod would allow it.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git git-lfs libnss-wrapper openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && find / -xdev -type f -perm /6000 -exec chmod ug-s {} + \
    && groupadd --gid 65532 tfagent \
    && useradd --uid 65532 --gid 65532 --no-create-home --no-log-init --home-dir /work/.home tfagent \
    && install -d -m 1777 /work
COPY --from=opentofu /usr/local/bin/ /usr/local/bin/
ARG OPENTOFU_IMAGE
RUN [ "$OPENTOFU_IMAGE" = no-opentofu ] || tofu version
COPY --chmod=755 image/ssh /usr/local/bin/
COPY --chmod=755 image/ssh /usr/local/bin/ssh-keygen
COPY --from=build /out/tfagent /usr/local/bin/
ARG RUNTIME_IMAGE
ARG VERSION=dev
ARG REVISION
LABEL org.opencontainers.image.title=tfagent \
      org.opencontainers.image.description="Runs Terraform and OpenTofu inside Kubernetes" \
      org.opencontainers.image.source=https://github.com/tfagent/tfagent \
      org.opencontainers.image.licenses=Apache-2.0 \
      org.opencontainers.image.version=$VERSION \
      org.opencontainers.image.revision=$REVISION \
      org.opencontainers.image.base.name=$RUNTIME_IMAGE
# Providers written in Go take their user's name from USER when the user ID has none.
ENV TFAGENT_WORK_DIR=/work USER=tfagent
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/tfagent"]
