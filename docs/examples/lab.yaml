# Three masters and two workers on the lab that `hack/lab up` starts.
apiVersion: v1
metadata:
  name: lab
baseDomain: example.com
kubernetes:
  version: 1.34.3
controlPlane:
  replicas: 3
compute:
  - name: worker
    replicas: 2
platform:
  openstack:
    cloud: lab
    clusterOSImage: node
    defaultMachinePlatform:
      type: m1.medium
    externalNetwork: external
    apiFloatingIP: auto
    ingressFloatingIP: auto
    trunkSupport: true
