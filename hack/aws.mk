# Runs the aws flavor on the AWS provider's own controller, against moto, a mock of AWS. See docs/real.md.
MOTO_VERSION := 5.1.22
MOTO_SERVER ?= $(TOOLS)/moto-$(MOTO_VERSION)/bin/moto_server

$(eval $(call tool,capi-aws,aws-provider,sigs.k8s.io/cluster-api-provider-aws/v2))

$(TOOLS)/moto-$(MOTO_VERSION)/bin/moto_server:
	@command -v micromamba >/dev/null || { echo "micromamba is not on the PATH." \
		"Install it, or set MOTO_SERVER to the path of the moto_server of moto $(MOTO_VERSION)."; exit 1; }
	@hack/progress.sh "Installing moto" micromamba create -y -p $(@:/bin/moto_server=) --override-channels -c conda-forge moto=$(MOTO_VERSION)

.PHONY: real-aws
real-aws: $(MOTO_SERVER) build $(LAB_TOOLS) $(CONTROL_PLANE_TOOLS) $(TOOLS)/clusterctl $(TOOLS)/capi-aws ## Apply the aws flavor to the AWS provider and a mock of AWS; needs root
	$(GO_TEST) ./test/aws -v -count 1 -timeout 20m -moto $(abspath $(MOTO_SERVER))
