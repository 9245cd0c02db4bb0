export CGO_ENABLED := 0
VERSION ?= v0.1.0
HOST_ARCH := $(shell go env GOARCH)
LDFLAGS := -s -w -X main.version=$(VERSION)
# The tag leaves out the gRPC way to Google Cloud Storage, which we do not use.
BUILD_TAGS := disable_grpc_modules
BUILD_FLAGS := -ldflags "$(LDFLAGS)" -tags $(BUILD_TAGS)
# make lint runs all of go vet. The part that go test would repeat takes minutes with an empty cache.
GO_TEST := go test -vet=off
AGENTS := agent-amd64 agent-arm64
GENERATED := find api config docs/reference.md test/lab/api -type f | sort | xargs cat | cksum
HISTORIES ?= 1000000
LONG_PACKAGES = $(sort $(dir $(shell grep -rl --include '*_test.go' --exclude-dir bin '^func TestLong' .)))

# each(targets) makes them all, whichever fail, and then fails with the names of those.
each = failed=; for part in $(1); do $(MAKE) --no-print-directory $$part || failed="$$failed $$part"; done; \
	test -z "$$failed" || { echo "These parts of make $@ failed:$$failed" >&2; exit 1; }

.DEFAULT_GOAL := help
include hack/tools.mk hack/release.mk hack/aws.mk hack/real.mk hack/compatibility.mk

.PHONY: help generate build manager plugin $(AGENTS) lint lint-code lint-files test-programs test test-all bench bench-continuous fleet soak demo lab clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-10s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

generate: $(TOOLS)/controller-gen ## Write the CRDs, the RBAC rules, the deep-copy code and the API reference
	$(TOOLS)/controller-gen object crd paths=./api/... output:crd:dir=config/crd/bases
	$(TOOLS)/controller-gen rbac:roleName=manager paths='{./controllers/...,./bootstrap/...,./backup/...}' output:rbac:dir=config/rbac
	$(TOOLS)/controller-gen object crd paths=./test/lab/api/... output:crd:dir=test/lab/api/crd
	go run ./hack/api-reference config/crd/bases docs/reference.md
	go run ./hack/crd-bounds config/crd/bases

build: manager $(AGENTS) plugin ## Build the manager, the agents and the kubectl plugin into bin/

plugin:
	@hack/progress.sh "Building the plugin" go build $(BUILD_FLAGS) -o bin/kubectl-etcd ./cmd/kubectl-etcd
	@ln -sf kubectl-etcd bin/kubectl_complete-etcd

manager:
	@hack/progress.sh "Building the manager" go build $(BUILD_FLAGS) -o bin/manager .

$(AGENTS): agent-%:
	@GOOS=linux GOARCH=$* hack/progress.sh "Building the agent for $*" \
		go build -trimpath -ldflags "$(LDFLAGS)" -o bin/etcd-agent-linux-$* ./cmd/etcd-agent

lint: lint-code lint-files ## Check the code, the import rules, the generated files and the last release's promises

# This part changes no source file, so it can run beside the tests.
lint-code: $(TOOLS)/golangci-lint
	go build ./...
	go vet ./...
	$(TOOLS)/golangci-lint run

lint-files: $(TOOLS)/controller-gen
	go mod tidy -diff
	@before=$$($(GENERATED)) && $(MAKE) -s generate && test "$$before" = "$$($(GENERATED))" || \
		{ echo "Generated files were out of date. They are rewritten now; commit them."; exit 1; }
	@$(MAKE) --no-print-directory compatibility

test-programs: build $(LAB_TOOLS) $(CONTROL_PLANE_TOOLS) $(STORAGE_TOOLS)

# Each package under test/e2e fills two cores by itself. Most others wait more than they compute.
test: test-programs ## Run all but the long tests; those on container hosts need root
	$(GO_TEST) -p 2 -timeout 40m $$(go list ./... | grep -v /test/e2e)
	$(GO_TEST) -p 1 -timeout 40m ./test/e2e/...

test-all: ## Run what make test leaves out: the long tests, and the upgrade from the last release
	+@$(call each,test-long test-upgrade)

soak: ## Simulate 1,000,000 histories, inject faults for 30 minutes, crash at each write, and run test-older; needs root
	+@$(call each,soak-histories soak-faults soak-crashes test-older)

.PHONY: test-long test-older soak-histories soak-faults soak-crashes
test-long: build $(LAB_TOOLS) $(CONTROL_PLANE_TOOLS)
	$(GO_TEST) -p 1 -v -count 1 -timeout 60m -run '^TestLong' $(LONG_PACKAGES) -long $(ARGS)

test-older: build $(LAB_TOOLS) $(OLDER_CAPI_TOOLS) ## Run the hand-over on an older Cluster API, with and without a ClusterClass
	LAB_CLUSTER_API=$(OLDER_CAPI) $(GO_TEST) ./test/e2e/controlplane -v -count 1 -long -timeout 40m -run 'TestRollAndRepairUnderAControlPlane|TestLongClusterClass'

soak-histories:
	$(GO_TEST) ./test/sim -run 'TestHistories$$' -v -histories $(HISTORIES) -timeout 0

soak-crashes: build $(LAB_TOOLS)
	$(GO_TEST) ./test/e2e -v -count 1 -timeout 0 -run '^TestLongCrashSweep$$' -long -sweep-period 1000

soak-faults: build $(LAB_TOOLS) $(CONTROL_PLANE_TOOLS)
	go run ./test/soak $(ARGS)

BENCH_NEEDS = build $(LAB_TOOLS) $(CONTROL_PLANE_TOOLS) $(if $(HAS_RELEASED),$(RELEASED_MANAGER) $(RELEASED_AGENT))
BESIDE_RELEASE = $(if $(HAS_RELEASED),-release $(RELEASED))
bench: $(BENCH_NEEDS) ## Time create, scale, roll and repair against their floors and the last release; measure continuous backups and fleets
	go run ./test/bench $(BESIDE_RELEASE) $(ARGS)
	$(if $(ARGS),,go run ./test/continuous && go run ./test/fleet -streams $(BESIDE_RELEASE))

bench-continuous: $(LAB_TOOLS) ## Measure only the recording and the replay of changes
	go run ./test/continuous $(ARGS)

fleet: $(BENCH_NEEDS) ## Measure only the fleets
	go run ./test/fleet $(BESIDE_RELEASE) $(ARGS)

demo: manager agent-$(HOST_ARCH) $(DEMO_TOOLS) ## Create three members and roll them under a write load
	@hack/progress.sh "Building the demo" go build -o bin/demo ./test/cmd/demo
	@bin/demo

lab: build $(LAB_TOOLS) ## Leave a lab running, to try with kubectl
	@hack/progress.sh "Building the lab" go build -o bin/lab ./test/cmd/lab
	@bin/lab

clean: ## Remove all that was built
	rm -rf bin out
