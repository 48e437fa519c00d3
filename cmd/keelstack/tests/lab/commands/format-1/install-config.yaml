apiVersion: v1
metadata:
  name: fixture
baseDomain: example.com
kubernetes:
  version: 1.34.3
controlPlane:
  replicas: 1
compute: []
platform:
  openstack:
    cloud: lab
    clusterOSImage: blank
    defaultMachinePlatform:
      type: m1.medium
    externalNetwork: external
    apiFloatingIP: auto
