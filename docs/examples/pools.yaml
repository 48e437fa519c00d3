# Masters across three zones on volumes, general workers, and a tainted pool for GPU jobs.
apiVersion: v1
metadata:
  name: pools
baseDomain: example.com
kubernetes:
  version: 1.34.3
controlPlane:
  platform:
    openstack:
      zones: [az1, az2, az3]
      serverGroupPolicy: anti-affinity
      rootVolume:
        size: 50
        types: [ssd]
        zones: [az1, az2, az3]
compute:
  - name: worker
    replicas: 3
  - name: gpu
    replicas: 1
    labels:
      example.com/accelerator: gpu
    taints:
      - key: example.com/gpu
        effect: NoSchedule
    platform:
      openstack:
        type: g1.large
platform:
  openstack:
    cloud: openstack
    clusterOSImage: debian-13
    defaultMachinePlatform:
      type: m1.medium
    externalNetwork: external
    apiFloatingIP: auto
    ingressFloatingIP: auto
