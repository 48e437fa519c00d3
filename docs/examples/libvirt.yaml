# A host on the daemon that `hack/lab libvirt` starts, which `hack/lab exec` makes the default. Add your sshKey.
apiVersion: v1
metadata:
  name: desk
hosts:
  - name: web
    image: http://198.51.100.1:8000/disks/stock/disk.qcow2
    users:
      - name: admin
        sudo: true
    libvirt:
      hostNumber: 20
platform:
  libvirt:
    network:
      cidr: 192.168.130.0/24
