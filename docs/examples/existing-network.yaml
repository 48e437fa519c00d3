# Nodes on a network that is already there. Destroy leaves the network and its router alone.
apiVersion: v1
metadata:
  name: existing
baseDomain: example.com
kubernetes:
  version: 1.34.3
networking:
  machineNetwork:
    - cidr: 192.168.10.0/24 # The subnet's range.
platform:
  openstack:
    cloud: openstack
    clusterOSImage: debian-13
    defaultMachinePlatform:
      type: m1.medium
    controlPlanePort:
      fixedIPs:
        - subnet:
            name: team-subnet
    # Free addresses outside the subnet's allocation pools.
    apiVIPs: [192.168.10.5]
    ingressVIPs: [192.168.10.7]
