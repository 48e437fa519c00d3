#!/bin/sh -e
# kubeadm passes the flags of etcd 3.6, which is the image's tag. This is 3.5, where two had other names.
for arg; do
  shift
  case $arg in
    --feature-gates=InitialCorruptCheck=true) arg=--experimental-initial-corrupt-check=true ;;
    --watch-progress-notify-interval=*) arg=--experimental-${arg#--} ;;
  esac
  set -- "$@" "$arg"
done
exec /bin/etcd "$@"
