# Holds today's code to the promises of the last release, which is taken from git's history. See docs/testing.md.
RELEASED_COMMIT := b0ab54048a799a50bf3cf8b7c4cc04b74d783500
RELEASED := $(CURDIR)/bin/released/$(RELEASED_COMMIT)
# This is empty in a clone that lacks the commit.
HAS_RELEASED := $(shell git cat-file -t $(RELEASED_COMMIT) 2>/dev/null)
NO_HISTORY := this clone lacks the last release. Run git fetch --unshallow.

$(RELEASED)/go.mod:
	@rm -rf $(RELEASED).new && mkdir -p $(RELEASED).new
	@git archive -o $(RELEASED).new/source.tar $(RELEASED_COMMIT) && tar -xf $(RELEASED).new/source.tar -C $(RELEASED).new
	@rm -rf $(RELEASED) $(RELEASED).new/source.tar && mv $(RELEASED).new $(RELEASED)

# With the flags of today's build, the libraries that both have in one version are not compiled again.
RELEASED_MANAGER := $(RELEASED)/bin/manager
RELEASED_AGENT := $(RELEASED)/bin/etcd-agent-linux-$(HOST_ARCH)
$(RELEASED_MANAGER): | $(RELEASED)/go.mod
	@hack/progress.sh "Building the last release's manager" go -C $(RELEASED) build -buildvcs=false -ldflags "-s -w" -o $@ .
$(RELEASED_AGENT): | $(RELEASED)/go.mod
	@hack/progress.sh "Building the last release's agent" go -C $(RELEASED) build -buildvcs=false -trimpath -ldflags "-s -w" -o $@ ./cmd/etcd-agent

COMPATIBILITY := bin/compatibility
$(COMPATIBILITY): $(wildcard hack/compatibility/*.go) hack/compatibility/go.mod
	go -C hack/compatibility test
	@hack/progress.sh "Building the comparison with the last release" go -C hack/compatibility build -o $(CURDIR)/$@ .
	@touch $@

.PHONY: compatibility test-upgrade
compatibility: $(COMPATIBILITY) manager agent-$(HOST_ARCH) plugin $(if $(HAS_RELEASED),$(RELEASED)/go.mod)
	$(if $(HAS_RELEASED),,@echo "Not comparing the Go API and the CRDs: $(NO_HISTORY)")
	$(COMPATIBILITY) $(if $(HAS_RELEASED),-release $(RELEASED))
	$(GO_TEST) ./internal/metrics -run TestTheReleasesMetrics

ifdef HAS_RELEASED
test-upgrade: manager agent-$(HOST_ARCH) $(LAB_TOOLS) $(RELEASED_MANAGER) $(RELEASED_AGENT)
	$(GO_TEST) ./test/e2e/upgrade -v -count 1 -timeout 30m -release $(RELEASED)
else
test-upgrade:
	@echo "Skipping the upgrade test: $(NO_HISTORY)"
endif
