"""Plain calls to the lab's services, and a project of a benchmark's own."""

import json
import os
import urllib.request
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

VERSIONS = {"network": "/v2.0", "image": "/v2"}


def entry(name: str) -> Any:
    return yaml.safe_load(Path(os.environ["OS_CLIENT_CONFIG_FILE"]).read_text())["clouds"][name]


class Session:
    def __init__(self, cloud: Any) -> None:
        self.headers = {"Content-Type": "application/json", "OpenStack-API-Version": "compute 2.67"}
        auth, domain = cloud["auth"], {"id": "default"}
        user = {"name": auth["username"], "password": auth["password"], "domain": domain}
        identity = {"methods": ["password"], "password": {"user": user}}
        scope = {"project": {"name": auth["project_name"], "domain": domain}}
        self.roots = {"identity": auth["auth_url"].removesuffix("/v3") + "/v3"}
        token = self.call("POST", "identity/auth/tokens", {"auth": {"identity": identity, "scope": scope}})["token"]
        self.project_id: str = token["project"]["id"]
        for service in token["catalog"]:
            self.roots[service["type"]] = service["endpoints"][0]["url"] + VERSIONS.get(service["type"], "")

    def call(self, method: str, path: str, body: Any = None) -> Any:
        """`path` starts with the service's type."""
        service, below = path.split("/", 1)
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self.roots[service]}/{below}", data, self.headers, method=method)
        with urllib.request.urlopen(request) as reply:
            if token := reply.headers["X-Subject-Token"]:
                self.headers["X-Auth-Token"] = token
            return json.loads(reply.read() or "{}")

    def create(self, path: str, **fields: Any) -> str:
        key = path.rsplit("/", 1)[1].removeprefix("os-").removesuffix("s").replace("-", "_")
        return str(self.call("POST", path, {key: fields})[key]["id"])

    def list(self, path: str, query: str = "") -> Any:
        key = path.removesuffix("/detail").rsplit("/", 1)[1].replace("-", "_")
        return self.call("GET", f"{path}?{query}")[key]

    def id_of(self, path: str, name: str) -> str:
        return str(next(item["id"] for item in self.list(path, f"name={name}") if item["name"] == name))


@contextmanager
def project() -> Iterator[Any]:
    """Gives the project's entry for a clouds.yaml. Whatever is made in it must be removed by its maker."""
    admin, name, cloud = Session(entry("lab-admin")), f"bench-{uuid.uuid4().hex[:8]}", entry("lab")
    project_id = admin.create("identity/projects", name=name, domain_id="default")
    user_id = admin.create("identity/users", name=name, domain_id="default", password=name)
    for role in admin.list("identity/roles"):
        if role["name"] in ("member", "swiftoperator", "load-balancer_member"):
            admin.call("PUT", f"identity/projects/{project_id}/users/{user_id}/roles/{role['id']}")
    admin.call("PUT", f"compute/os-quota-sets/{project_id}", {"quota_set": {"server_group_members": -1}})
    cloud["auth"] |= {"username": name, "password": name, "project_name": name}
    # Neutron makes a project's default security group at its first listing, which no run should pay for.
    Session(cloud).list("network/security-groups")
    yield cloud
    admin.call("DELETE", f"identity/users/{user_id}")
    admin.call("DELETE", f"identity/projects/{project_id}")
