#!/bin/sh -e
# Called with "-conf FILE". This CoreDNS predates the "disable" option in kubeadm's Corefile.
sed '/^ *disable /d' "$2" > /dev/shm/Corefile
exec /bin/coredns -conf /dev/shm/Corefile
