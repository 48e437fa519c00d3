# A web server and a database behind it, on the lab that `hack/lab up` starts. Add your sshKey to log in as admin.
apiVersion: v1
metadata:
  name: shop
hosts:
  - name: web
    image: stock
    flavor: m1.small
    networks:
      - network: inside
    securityGroups: [web]
    floatingIP: auto
    users:
      - name: admin
        groups: [adm]
        sudo: true
  - name: database
    image: stock
    flavor: m1.small
    zone: az2
    metadata:
      role: database
    networks:
      - network: inside
        fixedIP: 192.168.20.250
    securityGroups: [database]
    volumes:
      - name: shop-data
        size: 10
        type: fast
        device: /dev/vdb
platform:
  openstack:
    cloud: lab
    externalNetwork: external
    networks:
      - name: inside
        cidr: 192.168.20.0/24
    securityGroups:
      - name: web
        description: SSH and HTTP from everywhere
        rules:
          - {protocol: tcp, ports: 22, cidr: 0.0.0.0/0}
          - {protocol: tcp, ports: 80, cidr: 0.0.0.0/0}
      - name: database
        rules:
          - {protocol: tcp, ports: 5432, group: web}
