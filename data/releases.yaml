# What nodes install, and from where. Refresh before each release.

# The Kubernetes version that the tests install.
tested: 1.34.3

# Upstream's supported minors, newest first. `pause`, `etcd` and `coredns` are the tags that kubeadm of that
# patch asks for; they only feed the mirror list, as nodes ask kubeadm itself.
kubernetes:
  - { version: 1.36.4, pause: "3.10.2", etcd: 3.6.8-0, coredns: v1.14.2 }
  - { version: 1.35.8, pause: "3.10.1", etcd: 3.6.6-0, coredns: v1.13.1 }
  - { version: 1.34.11, pause: "3.10.1", etcd: 3.6.5-0, coredns: v1.12.1 }

# `{version}` is the component's own, or else the version of Kubernetes. `{arch}` is amd64, arm64 and so on.
downloads:
  kubeadm:
    url: https://dl.k8s.io/release/v{version}/bin/linux/{arch}/kubeadm
    checksum: kubeadm.sha256
  kubelet:
    url: https://dl.k8s.io/release/v{version}/bin/linux/{arch}/kubelet
    checksum: kubelet.sha256
  kubectl:
    url: https://dl.k8s.io/release/v{version}/bin/linux/{arch}/kubectl
    checksum: kubectl.sha256
  containerd:
    version: 2.3.4
    url: https://github.com/containerd/containerd/releases/download/v{version}/containerd-static-{version}-linux-{arch}.tar.gz
    checksum: containerd-static-{version}-linux-{arch}.tar.gz.sha256sum
  runc:
    version: 1.4.3
    url: https://github.com/opencontainers/runc/releases/download/v{version}/runc.{arch}
    checksum: runc.sha256sum
  cni:
    version: 1.9.1
    url: https://github.com/containernetworking/plugins/releases/download/v{version}/cni-plugins-linux-{arch}-v{version}.tgz
    checksum: cni-plugins-linux-{arch}-v{version}.tgz.sha256

traefik: docker.io/library/traefik:v3.7.1

# `{minor}` is the minor of Kubernetes, or the newest listed above if that is older.
cloudProvider:
  controller: registry.k8s.io/provider-os/openstack-cloud-controller-manager:v1.{minor}.0
  cinder: registry.k8s.io/provider-os/cinder-csi-plugin:v1.{minor}.0
  attacher: registry.k8s.io/sig-storage/csi-attacher:v4.10.0
  provisioner: registry.k8s.io/sig-storage/csi-provisioner:v5.3.0
  registrar: registry.k8s.io/sig-storage/csi-node-driver-registrar:v2.15.0
  resizer: registry.k8s.io/sig-storage/csi-resizer:v1.14.0
