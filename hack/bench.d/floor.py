"""floor.py create|destroy: how fast the cloud itself can go, with bulk calls, exact dependencies and quick polls.

It checks nothing, and remembers its IDs in a file rather than finding them. It is a yardstick, not an installer.
"""

import json
import sys
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from cloud import Session, entry

MADE = Path("floor.json")
MASTERS = 3
session, go = Session(entry("lab")), ThreadPoolExecutor(64).submit


def until(name: str, done: Callable[[list[str]], bool]) -> None:
    while not done(states := [server["status"] for server in session.list("compute/servers/detail", f"name={name}")]):
        assert "ERROR" not in states
        time.sleep(0.25)


def create() -> None:
    name = f"floor-{uuid.uuid4().hex[:5]}"
    tags = [f"openshiftClusterID={name}"]
    later: list[Future[Any]] = []

    def make(kind: str, **fields: Any) -> str:
        made = session.create(f"network/{kind}", **fields)
        later.append(go(session.call, "PUT", f"network/{kind}/{made}/tags", {"tags": tags}))
        return made

    def add_rules(group: str, count: int) -> None:
        rule = {
            "security_group_id": group,
            "direction": "ingress",
            "protocol": "tcp",
            "remote_ip_prefix": "10.0.0.0/16",
        }
        rules = [rule | {"port_range_min": port, "port_range_max": port} for port in range(1000, 1000 + count)]
        session.call("POST", "network/security-group-rules", {"security_group_rules": rules})

    def route() -> tuple[str, list[str]]:
        router = make("routers", name=name, external_gateway_info={"network_id": external.result()})
        session.call("PUT", f"network/routers/{router}/add_router_interface", {"subnet_id": subnet})
        addresses = [go(make, "floatingips", floating_network_id=external.result(), port_id=port) for port in ports[:2]]
        return router, [address.result() for address in addresses]

    def boot(index: int) -> str:
        trunks[index].result()
        server = {"name": f"{name}-{index}", "imageRef": image.result(), "flavorRef": flavor.result(), "tags": tags}
        hints = {"group": server_groups[index >= MASTERS].result()}
        body = {"server": server | {"networks": [{"port": ports[2 + index]}]}, "os:scheduler_hints": hints}
        return str(session.call("POST", "compute/servers", body)["server"]["id"])

    network = go(make, "networks", name=name)
    groups = [go(make, "security-groups", name=f"{name}-{role}") for role in ("master", "worker")]
    external = go(session.id_of, "network/networks", "external")
    image, flavor = go(session.id_of, "image/images", "blank"), go(session.id_of, "compute/flavors", "m1.medium")
    server_groups = [
        go(session.create, "compute/os-server-groups", name=name, policy="soft-anti-affinity") for _ in groups
    ]
    pools = [{"start": "10.0.0.10", "end": "10.0.255.254"}]
    subnet = make("subnets", network_id=network.result(), cidr="10.0.0.0/16", ip_version=4, allocation_pools=pools)
    later += [go(add_rules, group.result(), 8) for group in groups]
    port = {"network_id": network.result(), "security_groups": [groups[0].result()], "tags": tags}
    wanted = [port | {"fixed_ips": [{"ip_address": f"10.0.0.{host}"}]} for host in (5, 7)] + [port] * (MASTERS + 1)
    ports = [made["id"] for made in session.call("POST", "network/ports", {"ports": wanted})["ports"]]
    trunks = [go(make, "trunks", port_id=port_id) for port_id in ports[2:]]
    routed, servers = go(route), [go(boot, MASTERS)]
    for index in range(MASTERS):
        servers.append(go(boot, index))
        until(name, lambda states, active=index + 2: states.count("ACTIVE") == active)  # type: ignore[misc]
    router, addresses = routed.result()
    futures = {"groups": groups, "server_groups": server_groups, "trunks": trunks, "servers": servers, "tags": later}
    made = {kind: [future.result() for future in pending] for kind, pending in futures.items()}
    rest = {"name": name, "network": network.result(), "subnet": subnet, "router": router, "ports": ports}
    MADE.write_text(json.dumps(made | rest | {"addresses": addresses}))


def destroy() -> None:
    made = json.loads(MADE.read_text())

    def delete(*kinds: tuple[str, list[str]]) -> None:
        for future in [go(session.call, "DELETE", f"{path}/{item}") for path, items in kinds for item in items]:
            future.result()

    def unroute() -> None:
        delete(("network/floatingips", made["addresses"]))
        vips = go(delete, ("network/ports", made["ports"][:2]))
        session.call("PUT", f"network/routers/{made['router']}/remove_router_interface", {"subnet_id": made["subnet"]})
        delete(("network/routers", [made["router"]]))
        vips.result()

    unrouted = go(unroute)
    delete(("compute/servers", made["servers"]), ("compute/os-server-groups", made["server_groups"]))
    until(made["name"], lambda states: not states)
    delete(("network/trunks", made["trunks"]))
    delete(("network/ports", made["ports"][2:]))
    unrouted.result()
    delete(("network/networks", [made["network"]]), ("network/security-groups", made["groups"]))


{"create": create, "destroy": destroy}[sys.argv[1]]()
