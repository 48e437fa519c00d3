"""publish.py RELEASES FILES MIRROR: puts each FILES/NAME where releases.yaml's download NAME is, with its checksum."""

import hashlib
import sys
from pathlib import Path

import yaml

releases_file, files, mirror = map(Path, sys.argv[1:])
releases = yaml.safe_load(releases_file.read_text())
for name, download in releases["downloads"].items():
    fields = {"version": download.get("version", releases["tested"]), "arch": "amd64"}
    target = mirror / download["url"].format(**fields).removeprefix("https://")
    target.parent.mkdir(parents=True, exist_ok=True)
    target.hardlink_to(files / name)
    checksum = hashlib.sha256(target.read_bytes()).hexdigest()
    # Kubernetes publishes the bare hash, the others the output of sha256sum.
    line = checksum if name.startswith("kube") else f"{checksum}  {target.name}\n"
    target.with_name(download["checksum"].format(**fields)).write_text(line)
