VERSION ?= $(shell git describe --tags --always --dirty 2> /dev/null || echo dev)
# The image that the chart and install.yaml of `make dist` name. Its tag is VERSION.
IMAGE ?= tfagent
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
BINARY = tfagent
GO_BUILD = CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)'
# Under the race detector gzip is thirty times slower, and the tests compress gigabytes.
UNCHECKED_GZIP = -gcflags=github.com/klauspost/compress/...=-race=false -gcflags=compress/...=-race=false
# Linting and testing compile alike, so that a cold build cache is filled once.
AS_TESTED = GOFLAGS="$$(go env GOFLAGS) -race $(UNCHECKED_GZIP)"

.PHONY: help build tools demo demo-ui check test e2e lint generate dist bench soak

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "%-10s%s\n", $$1, $$2}' Makefile

build: ## Build ./tfagent
	$(GO_BUILD) -o '$(BINARY)' ./cmd/agent

tools: ## Install what the tests need into .tools
	hack/tools.sh test

demo: build ## Run the example workspace against a throwaway API server
	hack/tools.sh demo
	go run ./hack/cluster hack/demo.sh

demo-ui: build ## Serve the web page for a throwaway cluster with a workspace in every phase
	hack/tools.sh demo
	go run ./hack/cluster hack/demo-ui.sh

# Under -short, internal/testenv leaves out each test that asks it for a cluster, a registry or an engine.
# Linking takes longer than the tests, so the binaries stay in .check, where Go relinks only those that
# are out of date. Packages of the same name need a folder each, and so a `go test` each.
check: ## Run the tests that need nothing from .tools, without the race detector
	go list -e ./... | grep -v '/e2e' \
		| awk -F/ '{n = ++seen[$$NF]; group[n] = group[n] " " $$0} END {for (n in group) print "-o .check/" n "/" group[n]}' \
		| xargs -L 1 -P 2 go test -short -count 1 -parallel 8 -vet off -ldflags '-s -w'

# The e2e package fills the machine, so it runs alone. tfconfig starts no goroutine, and the detector
# makes its tests of the limits five times slower.
test: tools ## Run every test, with the race detector (but for tfconfig)
	$(AS_TESTED) go test -p 2 -parallel 3 $$(go list ./... | grep -v -e '/e2e$$' -e '/tfconfig$$')
	go test ./internal/tf/tfconfig
	$(AS_TESTED) go test -parallel 3 -timeout 25m ./e2e

e2e: ## Build the image, and run the shipped manifests in real pods
	TEST_FLAGS="-race $(UNCHECKED_GZIP)" hack/e2e.sh

lint: ## Run go vet, golangci-lint and actionlint, and check that go.mod is tidy
	hack/tools.sh lint
	go mod tidy -diff
	.tools/bin/actionlint .github/workflows/*.yml
	$(AS_TESTED) go vet -tags bench,fixtures,pods,soak ./...
	$(AS_TESTED) .tools/bin/golangci-lint run ./...
	cd e2e/provider && CGO_ENABLED=0 GOFLAGS="-trimpath -buildvcs=false" ../../.tools/bin/golangci-lint run ./...

generate: ## Write the JSON Schema, the reference pages and the web page's Go code from their sources
	go run ./hack/reference
	go run github.com/a-h/templ/cmd/templ@$$(go list -m -f '{{.Version}}' github.com/a-h/templ) generate -path internal/web
	go test ./cmd/agent -run Reference -update

dist: ## Build a release's archives, chart, install file and checksums into dist
	hack/tools.sh dist
	rm -rf dist
	hack/dist.sh dist '$(VERSION)' '$(IMAGE)' $(PLATFORMS)

bench: tools ## Measure speed and memory beside the bare engine, and fail on a missed target
	hack/tools.sh bench
	cd e2e && go test -tags bench -count 1 -timeout 120m -run '^TestBench.*($(ONLY))'

soak: tools ## Run the fault tests at full size
	hack/tools.sh bench
	go test -count 1 -timeout 120m -v ./internal/lifecycle/simulation -run NoHistory -histories 2000000
	TFAGENT_SOAK=1 go test -count 1 -timeout 60m -v ./statestore
	go test -count 1 -timeout 180m -parallel 3 -run '^TestParity|^TestAFaultAtAnyCall' ./e2e -parity-all -faults-all
	go test -count 1 -timeout 60m ./internal/pipeline -run PassedOver -repositories 500
	go test -tags soak -count 1 -timeout 120m -v -run '^TestSoak' ./e2e
