# One Octavia balancer serves the API and ingress, at one VIP and one floating IP.
apiVersion: v1
metadata:
  name: octavia
baseDomain: example.com
kubernetes:
  version: 1.34.3
platform:
  openstack:
    cloud: openstack
    clusterOSImage: debian-13
    defaultMachinePlatform:
      type: m1.medium
    externalNetwork: external
    apiFloatingIP: auto
    loadBalancer:
      type: Octavia
      provider: amphora # Leave it out for the cloud's default.
