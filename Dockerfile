# "make image-files" builds what is copied here, so no platform needs a base image or an emulator.
FROM scratch
ARG TARGETARCH
LABEL org.opencontainers.image.title="cluster-api-provider-etcd" org.opencontainers.image.licenses="Apache-2.0"
COPY bin/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
# A host's architecture need not be the manager's, so every image has both agents.
COPY LICENSE bin/etcd-agent-linux-amd64 bin/etcd-agent-linux-arm64 /
COPY bin/manager-linux-${TARGETARCH} /manager
USER 65532:65532
ENTRYPOINT ["/manager"]
