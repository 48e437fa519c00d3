# No internet: files come from a web server and container images from a registry, both on site.
# If they use a private CA, add its certificate as additionalTrustBundle.
apiVersion: v1
metadata:
  name: air-gap
baseDomain: example.com
kubernetes:
  version: 1.34.3
  mirror: https://mirror.example.com/files # Serves dl.k8s.io/release/... as /files/dl.k8s.io/release/...
imageDigestSources:
  - source: registry.k8s.io
    mirrors: [registry.example.com/k8s]
    sourcePolicy: NeverContactSource
  - source: docker.io
    mirrors: [registry.example.com/docker]
    sourcePolicy: NeverContactSource
platform:
  openstack:
    cloud: openstack
    clusterOSImage: file:///srv/images/debian-13-genericcloud-amd64.qcow2
    defaultMachinePlatform:
      type: m1.medium
    externalNetwork: site
    externalDNS: [192.0.2.53]
    apiFloatingIP: auto
