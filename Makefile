export CGO_ENABLED := 0
VERSION ?= v0.1.0
LDFLAGS := -s -w -X main.version=$(VERSION)

.DEFAULT_GOAL := help
include hack/tools.mk

.PHONY: help generate build lint test bench soak demo lab clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-9s %s\n", $$1, $$2}' Makefile

generate: $(TOOLS)/controller-gen ## Write the CRDs, the RBAC rules and the deep-copy code
	$(TOOLS)/controller-gen object crd paths=./api/... output:crd:dir=config/crd/bases
	$(TOOLS)/controller-gen rbac:roleName=manager paths='{./controllers/...,./bootstrap/...}' output:rbac:dir=config/rbac

build: ## Build the manager and the agents into bin/
	@hack/progress.sh "Building the manager" go build -ldflags "$(LDFLAGS)" -o bin/manager .
	@for arch in amd64 arm64; do GOOS=linux GOARCH=$$arch hack/progress.sh "Building the agent for $$arch" \
		go build -trimpath -ldflags "$(LDFLAGS)" -o bin/etcd-agent-linux-$$arch ./cmd/etcd-agent || exit; done

clean: ## Remove all that was built
	rm -rf bin out
