#!/bin/sh -e
# The conntrack table's size is host-wide: run with a copy of the configuration that leaves
# it alone, or not at all.
for arg; do
    shift
    case $arg in --config=*) config=${arg#*=} ;; *) set -- "$@" "$arg" ;; esac
done
sed -E '/^conntrack:/,/^[a-z]/s/^  (maxPerCore|min):.*/  \1: 0/' "${config:?}" > /tmp/config.conf
[ "$(grep -cxE '  (maxPerCore|min): 0' /tmp/config.conf)" = 2 ] ||
    { echo "lab: cannot set conntrack.maxPerCore and conntrack.min in $config" >&2; exit 1; }
exec /bin/kube-proxy --config=/tmp/config.conf "$@"
