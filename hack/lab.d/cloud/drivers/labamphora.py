"""Runs HAProxy in an amphora's namespace. IPv4 and TCP mode only; reports no health."""

import json
import subprocess
import time
from pathlib import Path
from typing import Any

from octavia.amphorae.drivers.noop_driver import driver as noop


def run(amphora: Any, *args: str) -> str:
    return subprocess.check_output(["ip", "netns", "exec", "vm-" + amphora.compute_id, *args], text=True)


def device(amphora: Any, mac: str) -> str:
    for _ in range(120):  # Nova attaches ports asynchronously
        for link in json.loads(run(amphora, "ip", "-j", "link")):
            if link["address"] == mac:
                return str(link["ifname"])
        time.sleep(0.5)
    raise LookupError(mac)


def live(item: Any) -> bool:
    return bool(item and item.enabled and item.provisioning_status not in ("PENDING_DELETE", "DELETED"))


def render(lb: Any, without: str | None) -> str:
    lines = ["global", "maxconn 1000", "defaults", "mode tcp", "timeout connect 5s"]
    for listener in lb.listeners:
        if not live(listener) or listener.id == without or listener.protocol in ("UDP", "SCTP"):
            continue
        lines += [
            f"listen {listener.id}",
            f"bind {lb.vip.ip_address}:{listener.protocol_port}",
            f"timeout client {listener.timeout_client_data}",
            f"timeout server {listener.timeout_member_data}",
            "balance roundrobin",
        ]
        pool, check = listener.default_pool, ""
        if not live(pool):
            continue
        if live(monitor := pool.health_monitor):
            check = f"check inter {monitor.delay}s rise {monitor.rise_threshold} fall {monitor.fall_threshold}"
            if monitor.type in ("HTTP", "HTTPS"):
                lines.append(f"option httpchk {monitor.http_method} {monitor.url_path}")
            if monitor.type == "HTTPS":
                check += " check-ssl verify none"
        lines += [
            f"server {m.id} {m.ip_address}:{m.protocol_port} weight {m.weight} {check}" for m in pool.members if live(m)
        ]
    return "\n".join([*lines, "listen idle", "bind 127.0.0.1:1", ""])


class HaproxyDriver(noop.NoopAmphoraLoadBalancerDriver):
    def post_vip_plug(
        self,
        amphora: Any,
        load_balancer: Any,
        amphorae_network_config: Any,
        vrrp_port: Any = None,
        vip_subnet: Any = None,
        additional_vip_data: Any = None,
    ) -> None:
        dev, length = device(amphora, vrrp_port.mac_address), vip_subnet.cidr.split("/")[1]
        for address in amphora.vrrp_ip, load_balancer.vip.ip_address:
            run(amphora, "ip", "addr", "replace", f"{address}/{length}", "dev", dev)
        if vip_subnet.gateway_ip:
            run(amphora, "ip", "route", "replace", "default", "via", vip_subnet.gateway_ip)

    def post_network_plug(self, amphora: Any, port: Any, amphora_network_config: Any) -> None:
        for fixed in port.fixed_ips:
            run(
                amphora,
                "ip",
                "addr",
                "replace",
                f"{fixed.ip_address}/{fixed.subnet.cidr.split('/')[1]}",
                "dev",
                device(amphora, port.mac_address),
            )

    def update(self, loadbalancer: Any, without: str | None = None) -> None:
        for amphora in loadbalancer.amphorae:
            if amphora.status == "DELETED":
                continue
            directory = Path("/srv/lab/instances", amphora.compute_id)
            config, pids = directory / "haproxy.cfg", directory / "haproxy.pid"
            config.write_text(render(loadbalancer, without))
            old = pids.read_text().split() if pids.exists() else []
            run(amphora, "haproxy", "-D", "-f", str(config), "-p", str(pids), "-sf", *old)

    def update_amphora_listeners(self, loadbalancer: Any, amphora: Any, timeout_dict: Any) -> None:
        self.update(loadbalancer)

    def delete(self, listener: Any) -> None:
        self.update(listener.load_balancer, without=listener.id)
