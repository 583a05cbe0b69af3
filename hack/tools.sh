#!/usr/bin/env bash
# Puts pinned tools into .tools: from PATH where that version is there, else from conda-forge with
# micromamba (or from Debian, for what conda-forge lacks), else from the makers' releases.
#
#   hack/tools.sh GROUP...     groups: demo, dist, registry, browser, test, bench, lint
set -euo pipefail

readonly KUBERNETES=1.34.3 ETCD=3.4.16 TERRAFORM=1.15.5 OPENTOFU=1.11.5 GOLANGCI_LINT=2.12.2
readonly PROMETHEUS=2.42.0 HELM=3.19.0 ACTIONLINT=1.7.12
readonly REGISTRY=2.8.2 ORAS=1.2.3 COSIGN=3.0.4 FLUX=2.8.8 GIT_LFS=3.3.0 SEAWEEDFS=4.18 GITEA=1.25.5 AGE=1.3.1 TERRAGRUNT=1.0.6
readonly AWS_PROVIDER=6.46.0 MOTO=5.1.22
readonly AXE=4.14.1 AXE_SHA256=e6b0ce02b84d892e2e33e403485e7f3d6c29e2be6df65daf44d89ba564139745
readonly OLDER_TERRAFORM=(1.5.7 1.9.8)
readonly PROVIDERS=(random=3.7.2 time=0.13.1 local=2.5.3 kubernetes=3.1.0 archive=2.7.1)

tools=$(dirname "$0")/../.tools
os=$(go env GOOS) arch=$(go env GOARCH)
mkdir -p "$tools"
tools=$(cd "$tools" && pwd -P) # checkouts may share it through a link
scratch=$(mktemp -d "$tools/scratch.XXXXXX")
trap 'rm -rf "$scratch"' EXIT

from_path() { # PROGRAM VERSION VERSION_ARGUMENTS...
  local found
  found=$(type -P "$1") || return 1
  CHECKPOINT_DISABLE=1 "$found" "${@:3}" 2> /dev/null | grep -E "(^|[^0-9.])${2//./\\.}([^0-9.]|$)" > /dev/null || return 1
  echo "$found"
}

own_apt() { # ARGUMENTS...
  mkdir -p "$scratch/lists/partial" "$scratch/archives/partial" "$tools/debian"
  apt-get -qq -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch" -o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=true "$@"
}

# Unpacks a package without installing it, so it needs no root. The version is the distribution's.
from_debian() { # PACKAGE FILE_PATTERN
  command -v apt-get > /dev/null || return 1
  (cd "$scratch" && own_apt update && own_apt download "$1" && dpkg-deb -x "$1"_*.deb "$tools/debian/$1") >&2 || return 1
  find "$tools/debian/$1" -type f -name "$2" -path '*/bin/*' | grep -m1 .
}

from_package() { # PACKAGE VERSION FILE_PATTERN
  if [[ $1 = debian:* ]]; then from_debian "${1#debian:}" "$3"; return; fi
  command -v micromamba > /dev/null || return 1
  local prefix=$tools/conda/$1-$2
  rm -rf "$prefix"
  micromamba create -y -q -p "$prefix" --override-channels -c conda-forge "$1=$2" >&2 || return 1
  find "$prefix" -type f -name "$3" -perm -u+x -not -path '*/conda-meta/*' | grep -m1 .
}

digest() { # ALGORITHM FILE
  if command -v "$1sum" > /dev/null; then "$1sum" "$2"; else openssl dgst "-$1" -r "$2"; fi | cut -d' ' -f1
}

can_download() { # FILE_NAME
  local needed=(curl awk) missing='' each
  case $1 in
    *.zip) needed+=(unzip) ;;
    *.tar.gz) needed+=(tar gzip) ;;
  esac
  command -v openssl > /dev/null || needed+=(sha256sum)
  for each in "${needed[@]}"; do command -v "$each" > /dev/null || missing+=" $each"; done
  [ -z "$missing" ] || { echo "tools: to download $1, install:$missing" >&2; return 1; }
}

from_release() { # URL CHECKSUMS_URL FILE_PATTERN
  local dir name=${1##*/} algorithm=sha256 want got
  can_download "$name" || return 1
  dir=$(mktemp -d "$scratch/XXXXXX")
  curl -fsSL --retry 3 -o "$dir/$name" "$1" || return 1
  # A checksum file is either one bare digest or a list of digests and names.
  want=$(curl -fsSL --retry 3 "$2" | awk -v name="$name" 'NF == 1 || $2 == name || $2 == "*" name {print $1}')
  [[ $2 != *.md5 ]] || algorithm=md5 # SeaweedFS publishes no other
  got=$(digest $algorithm "$dir/$name")
  [ "$want" = "$got" ] || { echo "tools: $name does not match its published checksum" >&2; return 1; }
  case $name in
    *.zip) unzip -q "$dir/$name" -d "$dir" && rm "$dir/$name" ;;
    *.tar.gz) tar -xzf "$dir/$name" -C "$dir" && rm "$dir/$name" ;;
  esac
  mkdir -p "$tools/releases"
  chmod -R u+x "$dir" && mv "$dir" "$tools/releases/"
  find "$tools/releases/${dir##*/}" -type f -name "$3" | grep -m1 .
}

# [file_pattern=PATTERN] link LINK PACKAGE VERSION URL CHECKSUMS_URL [VERSION_ARGUMENTS...]
link() {
  local link=$tools/$1 name=${1##*/} found
  local stamp=$tools/stamps/$name-$3 pattern=${file_pattern:-${name/_v*/*}} # packagers differ in a provider's suffix
  [ ! -x "$link" ] || [ ! -f "$stamp" ] || return 0
  echo "tools: $name $3" >&2
  if [ $# -gt 5 ] && found=$(from_path "$name" "$3" "${@:6}"); then :
  elif found=$(from_package "$2" "$3" "$pattern"); then :
  elif found=$(from_release "$4" "$5" "$pattern"); then :
  else
    echo "tools: cannot get $name $3; put it on PATH, or install micromamba" >&2
    exit 1
  fi
  mkdir -p "${link%/*}" "${stamp%/*}"
  ln -sf "$found" "$link"
  touch "$stamp"
}

kubernetes() { # PROGRAM PACKAGE VERSION_ARGUMENTS...
  local url=https://dl.k8s.io/release/v$KUBERNETES/bin/$os/$arch/$1
  link "bin/$1" "$2" $KUBERNETES "$url" "$url.sha256" "${@:3}"
}

terraform() { # VERSION
  local url=https://releases.hashicorp.com/terraform/$1/terraform_$1
  link "engines/terraform-$1/terraform" terraform "$1" "${url}_${os}_$arch.zip" "${url}_SHA256SUMS" version
}

# Providers form a filesystem mirror, under the address that each engine gives them.
provider() { # NAME VERSION
  local program=terraform-provider-$1 place=hashicorp/$1/$2/${os}_$arch
  local url=https://releases.hashicorp.com/$program/$2/${program}_$2
  link "plugins/${program}_v$2" "$program" "$2" "${url}_${os}_$arch.zip" "${url}_SHA256SUMS"
  for host in registry.terraform.io registry.opentofu.org; do
    mkdir -p "$tools/providers/$host/$place"
    ln -fL "$tools/plugins/${program}_v$2" "$tools/providers/$host/$place/"
  done
}

group_demo() {
  [ "$os" = linux ] || { echo "tools: the demo and the tests need Linux, since kube-apiserver is not released for $os" >&2; exit 1; }
  local url=https://github.com/etcd-io/etcd/releases/download/v$ETCD
  link bin/etcd etcd $ETCD "$url/etcd-v$ETCD-$os-$arch.tar.gz" "$url/SHA256SUMS" --version
  kubernetes kube-apiserver kubernetes-server --version
  kubernetes kubectl kubernetes-client version --client
  terraform $TERRAFORM
}

group_dist() {
  local url=https://get.helm.sh/helm-v$HELM-$os-$arch.tar.gz
  link bin/helm kubernetes-helm $HELM "$url" "$url.sha256sum" version
  kubernetes kubectl kubernetes-client version --client
}

# An OCI registry, and the programs that people push and sign with.
group_registry() {
  local url=https://github.com/distribution/distribution/releases/download/v$REGISTRY/registry_${REGISTRY}_${os}_$arch.tar.gz
  file_pattern='*registry' link bin/docker-registry debian:docker-registry $REGISTRY "$url" "$url.sha256" --version
  url=https://github.com/oras-project/oras/releases/download/v$ORAS/oras_$ORAS
  link bin/oras oras $ORAS "${url}_${os}_$arch.tar.gz" "${url}_checksums.txt" version
  url=https://github.com/sigstore/cosign/releases/download/v$COSIGN/cosign
  file_pattern='cosign*' link bin/cosign cosign $COSIGN "$url-$os-$arch" "${url}_checksums.txt" version
  url=https://github.com/fluxcd/flux2/releases/download/v$FLUX/flux_$FLUX
  link bin/flux flux $FLUX "${url}_${os}_$arch.tar.gz" "${url}_checksums.txt" --version
}

# Debian's Chromium, with each library and font that this machine lacks.
unpack_chromium() {
  local root=$tools/debian/chromium package program
  own_apt update
  own_apt install --download-only --reinstall --no-install-recommends --yes chromium chromium-common chromium-driver fonts-dejavu-core
  for package in "$scratch"/archives/*.deb; do dpkg-deb -x "$package" "$root"; done
  echo "<fontconfig><dir>$root/usr/share/fonts</dir><cachedir>$root/font-cache</cachedir></fontconfig>" > "$root/fonts.conf"
  local system libraries
  system=$(uname -m)-linux-gnu
  libraries=$root/usr/lib/$system:$root/lib/$system:$root/usr/lib/$system/pulseaudio:$root/usr/lib/chromium
  for program in lib/chromium/chromium bin/chromedriver; do
    rm -f "$tools/bin/${program##*/}"
    printf '#!/usr/bin/env bash\nLD_LIBRARY_PATH=%q FONTCONFIG_FILE=%q exec %q "$@"\n' "$libraries" "$root/fonts.conf" "$root/usr/$program" > "$tools/bin/${program##*/}"
    chmod +x "$tools/bin/${program##*/}"
  done
}

# A browser, its driver, and the accessibility checker from its makers' npm package.
group_browser() {
  mkdir -p "$tools/bin"
  local browser
  if "$tools/bin/chromedriver" --version &> /dev/null && "$tools/bin/chromium" --version &> /dev/null; then :
  elif browser=$(type -P google-chrome || type -P chromium) && type -P chromedriver > /dev/null; then
    ln -sf "$browser" "$tools/bin/chromium"
    ln -sf "$(type -P chromedriver)" "$tools/bin/chromedriver"
  elif grep -qs '^ID=debian' /etc/os-release; then
    echo "tools: chromium" >&2
    unpack_chromium
  else
    echo "tools: put chromium and chromedriver on PATH" >&2
    exit 1
  fi
  [ ! -f "$tools/stamps/axe-$AXE" ] || return 0
  echo "tools: axe-core $AXE" >&2
  command -v npm > /dev/null || { echo "tools: to download axe-core, install npm" >&2; exit 1; }
  npm pack --silent --pack-destination "$scratch" "axe-core@$AXE" > /dev/null
  [ "$(digest sha256 "$scratch/axe-core-$AXE.tgz")" = $AXE_SHA256 ] || { echo "tools: axe-core does not match its checksum" >&2; exit 1; }
  tar -xzOf "$scratch/axe-core-$AXE.tgz" package/axe.min.js > "$tools/axe.js"
  mkdir -p "$tools/stamps" && touch "$tools/stamps/axe-$AXE"
}

group_test() {
  group_demo
  group_dist
  group_registry
  group_browser
  local url=https://github.com/opentofu/opentofu/releases/download/v$OPENTOFU/tofu_$OPENTOFU each
  link "engines/tofu-$OPENTOFU/tofu" opentofu $OPENTOFU "${url}_${os}_$arch.tar.gz" "${url}_SHA256SUMS" version
  url=https://github.com/prometheus/prometheus/releases/download/v$PROMETHEUS
  link bin/promtool debian:prometheus $PROMETHEUS "$url/prometheus-$PROMETHEUS.$os-$arch.tar.gz" "$url/sha256sums.txt" --version
  url=https://github.com/git-lfs/git-lfs/releases/download/v$GIT_LFS
  link bin/git-lfs debian:git-lfs $GIT_LFS "$url/git-lfs-$os-$arch-v$GIT_LFS.tar.gz" "$url/sha256sums.asc" version
  url=https://github.com/seaweedfs/seaweedfs/releases/download/$SEAWEEDFS/${os}_$arch.tar.gz
  link bin/weed seaweedfs $SEAWEEDFS "$url" "$url.md5" version
  url=https://dl.gitea.com/gitea/$GITEA/gitea-$GITEA-$os-$arch
  file_pattern='gitea*' link bin/gitea gitea $GITEA "$url" "$url.sha256" --version
  url=https://github.com/gruntwork-io/terragrunt/releases/download/v$TERRAGRUNT
  file_pattern='terragrunt*' link engines/terragrunt-$TERRAGRUNT/terragrunt terragrunt $TERRAGRUNT "$url/terragrunt_${os}_$arch" "$url/SHA256SUMS" --version
  # age publishes no checksum to check a download against.
  [ -x "$tools/bin/age" ] || ln -sf "$(type -P age || from_debian age age || from_package age $AGE age)" "$tools/bin/age" ||
    { echo "tools: cannot get age; put it on PATH, or install micromamba" >&2; exit 1; }
  ln -sf "$(readlink "$tools/bin/age")-keygen" "$tools/bin/age-keygen"
  for each in "${OLDER_TERRAFORM[@]}"; do terraform "$each"; done
  for each in "${PROVIDERS[@]}"; do provider "${each%=*}" "${each#*=}"; done
}

# A real cloud provider, and a mock of its cloud. moto has no release of its own to download.
group_bench() {
  provider aws $AWS_PROVIDER
  [ -x "$tools/bin/moto_server" ] || ln -sf "$(from_package moto $MOTO moto_server)" "$tools/bin/moto_server" ||
    { echo "tools: cannot get moto $MOTO; install micromamba" >&2; exit 1; }
}

group_lint() {
  local url=https://github.com/golangci/golangci-lint/releases/download/v$GOLANGCI_LINT/golangci-lint-$GOLANGCI_LINT
  link bin/golangci-lint golangci-lint $GOLANGCI_LINT "$url-$os-$arch.tar.gz" "$url-checksums.txt" version
  url=https://github.com/rhysd/actionlint/releases/download/v$ACTIONLINT/actionlint_$ACTIONLINT
  link bin/actionlint actionlint $ACTIONLINT "${url}_${os}_$arch.tar.gz" "${url}_checksums.txt" -version
}

for group in "$@"; do "group_$group"; done
