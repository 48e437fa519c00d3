# shellcheck shell=bash
# Runs OpenShift's gather script, if this machine has one. Prints a line of dots while it works, and then its bundle.

main() {
    local script=/usr/local/bin/installer-gather.sh id=keelstack-$$ bundle
    [[ -x $script ]] || return 0
    bundle=$(getent passwd "$SUDO_USER" | cut -d: -f6)/log-bundle-$id.tar.gz
    # It expects to be the login's own, and calls sudo itself.
    timeout 600 runuser -l "$SUDO_USER" -c "$script --id $id" > /dev/null 2>&1 &
    while kill -0 $! 2> /dev/null; do
        printf .
        sleep 0.5
    done
    echo
    cat "$bundle" && rm -rf "$bundle" "/tmp/artifacts-$id"
}

main < /dev/null
