# Runs the shipped templates on real infrastructure providers. See docs/real.md.
$(eval $(call tool,capd,real,sigs.k8s.io/cluster-api/test/infrastructure/docker,$(CAPI_LDFLAGS)))
$(eval $(call tool,kind,real,sigs.k8s.io/kind))
$(eval $(call tool,crictl,real,sigs.k8s.io/cri-tools/cmd/crictl))
$(foreach p,cert-manager coredns,$(eval $(call tool,$(p),real,./$(p)))$(eval $(TOOLS)/$(p): hack/real/$(p)/main.go))

# The story starts on the first version of Kubernetes, and upgrades to the second.
REAL_KUBERNETES := 1.33.4 1.34.3
# IMAGES=pull uses your Docker engine and the usual images. IMAGES=build makes an engine and all images here.
IMAGES ?= $(shell docker pull --quiet kindest/node:v$(lastword $(REAL_KUBERNETES)) >/dev/null 2>&1 && echo pull || echo build)

$(TOOLS)/kubernetes-%/bin/kubeadm:
	@command -v micromamba >/dev/null || { echo "Install micromamba, which fetches Kubernetes $* from conda-forge."; exit 1; }
	@hack/progress.sh "Fetching Kubernetes $*" micromamba create --yes --prefix $(TOOLS)/kubernetes-$* --override-channels \
		--channel conda-forge --no-deps $(foreach p,client node server,kubernetes-$(p)=$*)

.PHONY: real real-docker real-docker-pull real-docker-build

real: ## Run the Docker and AWS templates on their real providers; needs root
	@$(MAKE) --no-print-directory real-docker
	@$(MAKE) --no-print-directory real-aws

real-docker:
	@$(MAKE) --no-print-directory real-docker-$(IMAGES) ARCHES=$(HOST_ARCH)

real-docker-build: $(addprefix $(TOOLS)/,capi-core capd crictl cert-manager coredns) $(CONTROL_PLANE_TOOLS) \
	$(foreach v,$(ETCD_MINORS),$(call etcd_release,$(v))) $(REAL_KUBERNETES:%=$(TOOLS)/kubernetes-%/bin/kubeadm)

real-docker-pull real-docker-build: real-docker-%: image-files plugin $(addprefix $(TOOLS)/,kind kubectl clusterctl versitygw)
	$(GO_TEST) ./test/real -v -timeout 3h -count 1 -images $* -kubernetes "$(REAL_KUBERNETES)" $(ARGS)
