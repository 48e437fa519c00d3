# OpenShift or OKD. openshift-install reads the same file: see ../openshift.md.
apiVersion: v1
metadata:
  name: demo
baseDomain: example.com
# Put your own here.
pullSecret: '{"auths": {"registry.example.com": {"auth": "REDACTED"}}}'
controlPlane:
  replicas: 3
  platform:
    openstack:
      type: m1.xlarge
compute:
  - name: worker
    replicas: 2
    platform:
      openstack:
        type: m1.large
platform:
  openstack:
    cloud: lab
    clusterOSImage: rhcos
    externalNetwork: external
    # keelstack's own. Leave these two out of the copy for openshift-install.
    apiFloatingIP: auto
    ingressFloatingIP: auto
