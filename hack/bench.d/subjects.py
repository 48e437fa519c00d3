"""What is measured: keelstack and Terraform, each in a directory of its own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import yaml
from cloud import Session
from meter import Sample, measure

HERE = Path(__file__).resolve().parent
TOOLS = Path(os.environ["BENCH_TOOLS"])


def example(name: str) -> Any:
    return yaml.safe_load((HERE / f"../../docs/examples/{name}.yaml").read_text())


class Subject:
    def __init__(self, directory: Path, cloud: Any) -> None:
        self.directory = directory
        directory.mkdir()
        (directory / "clouds.yaml").write_text(yaml.safe_dump({"clouds": {"lab": cloud}}))
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", directory / "key"], check=True)
        self.public_key = (directory / "key.pub").read_text().strip()

    def script(self, name: str, *arguments: str, latency: float = 0) -> Sample:
        return measure([sys.executable, "-B", str(HERE / name), *arguments], self.directory, latency)


class Keelstack(Subject):
    def configure(self, workers: int, image: str = "blank", top: Any = None, **openstack: Any) -> None:
        """The lab's example. `top` replaces whole sections."""
        config = example("lab")
        config["sshKey"], config["compute"][0]["replicas"] = self.public_key, workers
        config["platform"]["openstack"] |= {"clusterOSImage": image, **openstack}
        self.write(config | (top or {}))

    def write(self, config: Any) -> None:
        (self.directory / "install-config.yaml").write_text(yaml.safe_dump(config))

    def infra_id(self) -> str:
        return str(json.loads((self.directory / "metadata.json").read_text())["infraID"])

    def run(self, arguments: str, latency: float = 0) -> Sample:
        return measure([os.environ["KEELSTACK"], *arguments.split()], self.directory, latency)


class Terraform(Subject):
    def configure(self, workers: int, image: str, rules: Any) -> None:
        shutil.copy(HERE / "main.tf", self.directory)
        user_data = f"#cloud-config\nssh_authorized_keys: [{json.dumps(self.public_key)}]\n"
        values = {"workers": workers, "image": image, "rules": rules, "user_data": user_data}
        (self.directory / "terraform.tfvars.json").write_text(json.dumps(values))
        self.run(f"init -plugin-dir={TOOLS / 'providers'}")

    def run(self, arguments: str) -> Sample:
        return measure([str(TOOLS / "bin/terraform"), *arguments.split(), "-no-color"], self.directory)


def rules_in(cloud: Any) -> Any:
    """The inbound rules of the project's one cluster, for main.tf."""
    fields = {"protocol": "protocol", "first": "port_range_min", "last": "port_range_max", "from": "remote_ip_prefix"}
    return [
        {"role": group["name"].rsplit("-", 1)[1]} | {ours: rule[theirs] for ours, theirs in fields.items()}
        for group in Session(cloud).list("network/security-groups")
        for rule in group["security_group_rules"]
        if group["name"] != "default" and rule["direction"] == "ingress"
    ]
