# shellcheck shell=bash
# What the lab changes in the installed packages: drivers in place of hardware, and three bug fixes.

install_drivers() {
  local site=/usr/lib/python3/dist-packages
  # Nova only loads drivers from below nova.virt.
  cp "$LAB_D/cloud/drivers/labveth.py" $site/nova/virt/
  cp "$LAB_D"/cloud/drivers/lab{amphora,volume}.py $site/
  mkdir -p $site/labamphora-1.egg-info
  printf 'Metadata-Version: 1.1\nName: labamphora\nVersion: 1\n' >$site/labamphora-1.egg-info/PKG-INFO
  printf '[octavia.amphora.drivers]\nlab_haproxy = labamphora:HaproxyDriver\n' >$site/labamphora-1.egg-info/entry_points.txt
}

work_around_bugs() {
  # ebtables-nft 1.8.9 cannot delete an --among-src rule by its text, and the agent
  # retries for ever. Neutron keeps that rule first in its chain: delete by number.
  cat >/usr/local/sbin/ebtables.new <<'EOF'
#!/bin/sh
case "$*" in
  "-t nat --concurrent -D neutronMAC-"*" --among-src "*) set -- -t nat --concurrent -D "$5" 1 ;;
esac
exec /usr/sbin/ebtables-nft "$@"
EOF
  chmod +x /usr/local/sbin/ebtables.new; mv /usr/local/sbin/ebtables{.new,}
  # Neutron 21.0.0 announces a removed router interface without fixed_ips, which
  # raises KeyError in the DHCP agent's queue.
  sed -i "s/\.resource\['fixed_ips'\]/.resource.get('fixed_ips', [])/" \
    /usr/lib/python3/dist-packages/neutron/agent/dhcp/agent.py
  # Octavia 11.0.0 drops a flow's keyword arguments, so a balancer that is created whole never gets its listeners.
  sed -i 's/func(\*args), \*\*kwargs)/func(*args, **{k: v for k, v in kwargs.items() if k != "store"}), store=kwargs.get("store"))/' \
    /usr/lib/python3/dist-packages/octavia/controller/worker/v2/controller_worker.py
  # The flow that it then runs lacks a task.
  local task='network_tasks.GetAmphoraeNetworkConfigs(name="for-members", provides=constants.AMPHORAE_NETWORK_CONFIG)'
  sed -i -E "s/^ +(amphora_driver_tasks.AmphoraePostNetworkPlug)/$task); flows.append(\1/" \
    /usr/lib/python3/dist-packages/octavia/controller/worker/v2/flows/load_balancer_flows.py
}
