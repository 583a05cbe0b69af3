#!/usr/bin/env bash
# The demo. `make demo` runs it against a throwaway cluster.
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export PATH=$PWD:$PATH TFAGENT_WORK_DIR=$scratch/work TFAGENT_CACHE_DIR=$scratch/cache KUBECACHEDIR=$scratch/kubectl
export CHECKPOINT_DISABLE=1 TF_CLI_CONFIG_FILE=/dev/null

show() {
  printf '\n$ %s\n' "$*"
  "$@"
}

show kubectl create configmap hello --from-file=examples/hello
show tfagent run hello
show tfagent run hello --detailed-exitcode
show tfagent status hello
show kubectl get lease,secret -l tfstate=true

printf '\nThe stock CLI reads the same state, with this backend:\n\n'
cd "$scratch"
cp "$OLDPWD/examples/hello/main.tf" .
tee backend.tf << 'HCL'
terraform {
  backend "kubernetes" {
    secret_suffix = "hello"
  }
}
HCL
export KUBE_CONFIG_PATH=$KUBECONFIG
terraform init -no-color > /dev/null
show terraform state list
show terraform plan -no-color -detailed-exitcode -var greeting=hello
