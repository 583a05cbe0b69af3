#!/usr/bin/env bash
# Fills a throwaway cluster with a workspace in every phase, and serves the web page. `make demo-ui` runs it.
set -euo pipefail

scratch=$(mktemp -d)
agent='' page=''
stop() {
  touch "$scratch/go"
  kill $agent $page 2> /dev/null || true
  wait
  rm -rf "$scratch"
}
trap stop EXIT
trap 'exit 0' INT TERM
export PATH=$PWD:$PATH TFAGENT_WORK_DIR=$scratch/work TFAGENT_CACHE_DIR=$scratch/cache KUBECACHEDIR=$scratch/kubectl
export CHECKPOINT_DISABLE=1 TF_CLI_CONFIG_FILE=/dev/null GIT_CONFIG_GLOBAL=/dev/null

repository=$scratch/infra
cp -r examples/platform "$repository"
git -C "$repository" init --quiet --initial-branch=main
commit() {
  git -C "$repository" add --all
  git -C "$repository" -c user.name=demo -c user.email=demo@example.com commit --quiet --message "$1"
}
commit 'Describe the platform'

declare -A folders
workspace() { # NAME FOLDER SETTINGS
  folders[$1]=$2
  kubectl create configmap "$1" --dry-run=client -o yaml \
    --from-literal=workspace.yaml="source: {git: {url: $repository}, path: $2, pollInterval: 2s}"$'\n'"$3" |
    kubectl label --local -f - -o yaml tfagent.dev/workspace=true | kubectl apply -f - > /dev/null
}
await() { # PHASE NAME...
  for name in "${@:2}"; do
    kubectl wait "configmap/$name-status" --for=create --timeout=3m > /dev/null
    kubectl wait "configmap/$name-status" --for=jsonpath='{.data.phase}'="$1" --timeout=3m > /dev/null
  done
}

echo 'Setting up a fleet; this takes about a minute.' >&2
auto=$'applyPolicy: Automatic\n'
vpc='{name: vpc, valueFrom: {outputRef: {workspace: network, name: vpc}}}'
regions=(edge-eu-west edge-eu-north edge-us-east edge-us-west edge-ap-south)
workspace network network "${auto}previewPolicy: Allow"
workspace database database "${auto}variables: [$vpc]"$'\n'"rules: [{when: changes.destroy > 0, message: it would lose data}]"
workspace cluster service "${auto}variables: [$vpc]"
for name in dns monitoring sandbox legacy; do workspace $name service "$auto"; done
workspace payments service "${auto}dependsOn: [database, cluster]"
workspace search service "${auto}dependsOn: [cluster]"
for name in "${regions[@]}"; do workspace "$name" service "$auto"; done
kubectl create configmap edge --from-literal=rollout.yaml="workspaces: [$(IFS=,; echo "${regions[*]}")]" > /dev/null
kubectl label configmap edge tfagent.dev/rollout=true > /dev/null

tfagent serve --concurrency 6 --stop-timeout 2s > "$scratch/agent.log" &
agent=$!
await InSync "${!folders[@]}"

git -C "$repository" checkout --quiet -b wider
sed -i 's|10.0.0.0/16|10.0.0.0/15|' "$repository/network/main.tf"
commit 'Widen the network'
git -C "$repository" checkout --quiet main
tfagent preview network --ref wider > /dev/null 2>&1

sed -i 's|"15"|"16"|; s|replicas = 3|replicas = 2|; s|= 7$|= 30|' "$repository/database/main.tf"
commit 'Upgrade the database to 16, and drop a replica'
workspace dns service $'applyPolicy: Never\nvariables: [{name: release, value: v2}]'
workspace search service "${auto}dependsOn: [cluster]"$'\n'"variables: [{name: release, value: v2}, {name: deploy, value: 'echo quota exceeded; exit 1'}]"
tfagent suspend legacy > /dev/null 2>&1
tfagent destroy sandbox > /dev/null 2>&1
echo yes | tfagent approve sandbox --reason 'the experiment is over' > /dev/null 2>&1
await AwaitingApproval database
workspace payments service "${auto}dependsOn: [database, cluster]"$'\n'"variables: [{name: release, value: v2}]"
for name in "${regions[@]}"; do
  deploy=true
  [ "$name" != edge-us-east ] || deploy="until [ -e $scratch/go ]; do echo waiting for healthy hosts; sleep 10; done"
  workspace "$name" service "${auto}variables: [{name: release, value: v2}, {name: deploy, value: '$deploy'}]"
done
# A plan that reads a pipe takes as long as nobody writes to it.
mkfifo "$scratch/inventory"
workspace monitoring service "${auto}variables: [{name: inventory, value: $scratch/inventory}]"
await Applying edge-us-east
await Planning monitoring
await Failed search

echo 'Open this address. Ctrl-C ends the demo.' >&2
tfagent ui "$@" &
page=$!
wait $page
