# IPv4 and IPv6 for nodes, pods and Services. The first Service range decides the primary family.
apiVersion: v1
metadata:
  name: dual
baseDomain: example.com
kubernetes:
  version: 1.34.3
networking:
  machineNetwork:
    - cidr: 10.0.0.0/16
    - cidr: fd00::/64
  serviceNetwork:
    - 172.30.0.0/16
    - fd02::/112
  clusterNetwork:
    - cidr: 10.128.0.0/14
      hostPrefix: 23
    - cidr: fd01::/48
      hostPrefix: 64
platform:
  openstack:
    cloud: openstack
    clusterOSImage: debian-13
    defaultMachinePlatform:
      type: m1.medium
    externalNetwork: external
    apiFloatingIP: auto
    apiVIPs: [10.0.0.5, "fd00::5"]
    ingressVIPs: [10.0.0.7, "fd00::7"]
