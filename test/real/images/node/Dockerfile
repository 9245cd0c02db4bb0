# A node as kind and Cluster API's Docker provider expect it.
FROM node-base
ARG VERSION
COPY kubeadm kubelet kubectl crictl entrypoint /usr/local/bin/
COPY kubelet.service /etc/systemd/system/
COPY containerd.toml /etc/containerd/config.toml
COPY cni.template /etc/containerd/
RUN chmod +x /usr/local/bin/entrypoint && sed -i "s/VERSION/$VERSION/" /etc/systemd/system/kubelet.service && \
    systemctl enable containerd kubelet && \
    mkdir -p /kind /etc/kubernetes/manifests && echo "$VERSION" >/kind/version && \
    echo 'runtime-endpoint: unix:///run/containerd/containerd.sock' >/etc/crictl.yaml
ENV container=docker
STOPSIGNAL SIGRTMIN+3
ENTRYPOINT ["/usr/local/bin/entrypoint"]
