#!/usr/bin/env bash
# Builds the images that the real-pod tests run, into the archive DIR/images.tar:
#
#   tfagent:plain      the Dockerfile with its defaults
#   tfagent:opentofu   the same with OPENTOFU_IMAGE, for which the pinned OpenTofu stands in
#   tfagent:dev        image/offline on top of that, with Terraform, Terragrunt and the providers in DIR/providers
#
#   hack/image.sh docker|buildah DIR
#
# With buildah it pulls nothing: node/debian.sh and this machine's Go stand in for the base images.
set -euo pipefail

builder=$1 dir=$(realpath "$2")
cd "$(dirname "$0")/.."
tools=$PWD/.tools
readonly REPOSITORY=docker.io/library/tfagent TAGS=(plain opentofu dev)
arguments=(--build-arg "VERSION=$(git describe --tags --always --dirty 2> /dev/null || echo dev)"
  --build-arg "REVISION=$(git rev-parse HEAD 2> /dev/null || true)")

buildah() {
  # Its own mount namespace takes its mounts along, however it ends.
  PATH=$tools/node/bin:$PATH TMPDIR=$dir CONTAINERS_CONF=$dir/containers.conf unshare --mount \
    buildah --root "$dir/storage" --runroot "$dir/storage-run" --storage-driver overlay \
    "$1" --signature-policy "$tools/node/conda/etc/containers/policy.json" "${@:2}"
}

build() { # TAG ARGUMENTS...
  case $builder in
    docker) docker build --tag "$@" ;;
    buildah) buildah build --layers --isolation chroot --pull=never --tag "$@" ;;
  esac
}

make_base_images() {
  mkdir -p "$dir/base"
  cp "$tools/node/debian.tar" "$dir/base/root.tar"
  cat > "$dir/base/Dockerfile" << 'END'
FROM scratch AS debian
ADD root.tar /
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
FROM debian AS golang
ENV PATH=/go-root/bin:$PATH GOMODCACHE=/go-modules GOCACHE=/go-cache GOPROXY=off
END
  build localhost/debian --target debian "$dir/base"
  build localhost/golang --target golang "$dir/base"
  arguments+=(--build-arg RUNTIME_IMAGE=localhost/debian --build-arg BUILD_IMAGE=localhost/golang)
}

# The build sees this machine's Go with its caches, and reaches the mirror as this machine's apt does.
lend_tools() {
  go mod download
  mkdir -p "$(go env GOCACHE)"
  apt-config dump Acquire::http::Proxy Acquire::https::Proxy > "$dir/apt.conf"
  echo 'Acquire::https::CaInfo "/lent-ca.crt";' >> "$dir/apt.conf"
  arguments+=(--volume "$(go env GOROOT):/go-root:ro" --volume "$(go env GOMODCACHE):/go-modules" --volume "$(go env GOCACHE):/go-cache"
    --volume "$dir/apt.conf:/etc/apt/apt.conf.d/lent:ro" --volume "${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}:/lent-ca.crt:ro")
}

if [ "$builder" = buildah ]; then
  cat > "$dir/containers.conf" << END
[containers]
default_ulimits = ["nofile=$(ulimit -Hn):$(ulimit -Hn)", "nproc=$(ulimit -Hu):$(ulimit -Hu)"]
[engine]
helper_binaries_dir = ["$tools/node/conda/lib/podman"]
[network]
network_config_dir = "$dir/networks"
END
  make_base_images
  lend_tools
fi

mkdir -p "$dir/opentofu"
cp "$tools"/engines/tofu-*/tofu "$dir/opentofu/"
printf 'FROM scratch\nCOPY tofu /usr/local/bin/\n' > "$dir/opentofu/Dockerfile"
build localhost/opentofu:minimal "$dir/opentofu"

build $REPOSITORY:plain "${arguments[@]}" .
build $REPOSITORY:opentofu "${arguments[@]}" --build-arg OPENTOFU_IMAGE=localhost/opentofu:minimal .

mkdir -p "$dir/offline/engines"
cp -r image/offline/{Dockerfile,providers.tfrc} "$dir/providers" "$dir/offline/"
cp "$tools/engines/terraform-$(sed -n 's/.* TERRAFORM=\([0-9.]*\).*/\1/p' hack/tools.sh)/terraform" "$dir/offline/engines/"
cp "$tools"/engines/terragrunt-*/terragrunt "$dir/offline/engines/"
build $REPOSITORY:dev --build-arg IMAGE=$REPOSITORY:opentofu "$dir/offline"

if [ "$builder" = docker ]; then
  docker save --output "$dir/images.tar" "${TAGS[@]/#/$REPOSITORY:}"
else
  for tag in "${TAGS[@]}"; do
    buildah push --quiet --disable-compression "$REPOSITORY:$tag" "oci:$dir/layout:$REPOSITORY:$tag"
  done
  tar -C "$dir/layout" -cf "$dir/images.tar" .
fi
