"""Runs a command behind an HTTP proxy that counts its calls to the cloud, and can delay them."""

import http.client
import os
import socket
import statistics
import subprocess
import tempfile
import threading
import time
from collections import defaultdict
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

LAB = "198.51.100.1"
LONGEST_POLL_PAUSE = 0.6


@dataclass(order=True)
class Call:
    began: float
    ended: float
    request: str


class Meter(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, latency: float) -> None:
        super().__init__(("127.0.0.1", 0), Forwarder)
        self.latency = latency
        self.calls: list[Call] = []


class Forwarder(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Meter

    def read_body(self) -> bytes:
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        del self.headers["Transfer-Encoding"]
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def forward(self) -> None:
        url, began = urlsplit(self.path), time.monotonic()
        if url.hostname != LAB:
            return self.send_error(403)
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        body = self.read_body()
        time.sleep(self.server.latency)
        upstream = http.client.HTTPConnection(LAB, url.port)
        upstream.request(self.command, self.path.split(url.netloc, 1)[1], body or None, dict(self.headers))
        reply = upstream.getresponse()
        content = reply.read()
        upstream.close()
        self.server.calls.append(Call(began, time.monotonic(), f"{self.command} {url.port} {url.path} {url.query}"))
        self.send_response_only(reply.status)
        for name, value in reply.getheaders():
            if name.lower() not in ("connection", "content-length", "transfer-encoding"):
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = forward


@dataclass
class Sample:
    seconds: float
    calls: int
    round_trips: int
    megabytes: float
    busy_seconds: float

    def __add__(self, then: "Sample") -> "Sample":
        return Sample(
            self.seconds + then.seconds,
            self.calls + then.calls,
            self.round_trips + then.round_trips,
            max(self.megabytes, then.megabytes),
            self.busy_seconds + then.busy_seconds,
        )


def busy_seconds() -> float:
    """For the whole machine, so with the cloud and the nodes, and divided among its cores."""
    user, nice, system, _idle, _wait, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK") / os.sysconf("SC_NPROCESSORS_ONLN")


def round_trips(calls: list[Call]) -> int:
    """From the last call back along whatever ended just before each began. A poll counts once, however often made."""
    count, call = 0, max(calls, key=lambda it: it.ended, default=None)
    while call:
        earlier = [it for it in calls if it.ended <= call.began]
        rounds = [it for it in earlier if it.request == call.request and call.began - it.ended < LONGEST_POLL_PAUSE]
        count += not rounds
        call = max(rounds or earlier, key=lambda it: it.ended, default=None)
    return count


def measure(command: list[str], directory: Path, latency: float = 0) -> Sample:
    """Runs in `directory`, with the clouds.yaml that is there."""
    with Meter(latency) as meter, tempfile.NamedTemporaryFile("r") as usage:
        threading.Thread(target=meter.serve_forever, args=[0.01], daemon=True).start()
        settings = {"http_proxy": f"http://127.0.0.1:{meter.server_port}", "no_proxy": "", "NO_PROXY": ""}
        settings |= {"OS_CLIENT_CONFIG_FILE": str(directory / "clouds.yaml"), "CHECKPOINT_DISABLE": "1"}
        timed, busy, began = ["/usr/bin/time", "-f%M", "-o", usage.name, *command], busy_seconds(), time.monotonic()
        done = subprocess.run(timed, cwd=directory, env=os.environ | settings, capture_output=True, text=True)
        seconds, busy = time.monotonic() - began, busy_seconds() - busy
        meter.shutdown()
        if done.returncode:
            raise SystemExit(f"{' '.join(command)} failed in {directory}:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
        if os.environ.get("BENCH_TRACE"):
            for call in sorted(meter.calls):
                print(f"    {call.began - began:6.2f} {call.ended - began:6.2f} {call.request}")
        return Sample(seconds, len(meter.calls), round_trips(meter.calls), int(usage.read()) / 1024, busy)


class Table:
    def __init__(self) -> None:
        self.rows: dict[str, list[Sample]] = defaultdict(list)

    def add(self, label: str, sample: Sample) -> None:
        self.rows[label].append(sample)
        print(f"  {label}: {sample.seconds:.3f} s, {sample.calls} calls", flush=True)

    def __str__(self) -> str:
        lines = ["| Work | Median | Range | Runs | Calls | In turn | Peak memory | Cores busy |", "|---" * 8 + "|"]
        for label, samples in self.rows.items():
            times = [sample.seconds for sample in samples]
            digits = 3 if max(times) < 0.2 else 1
            median, spread = (
                f"{statistics.median(times):.{digits}f}",
                f"{min(times):.{digits}f}-{max(times):.{digits}f}",
            )
            calls, peak = statistics.median_low(s.calls for s in samples), max(s.megabytes for s in samples)
            in_turn = statistics.median_low(s.round_trips for s in samples)
            busy = min(sum(s.busy_seconds for s in samples) / sum(times), 1)
            cells = [label, f"{median} s", spread, len(times), calls, in_turn, f"{peak:.0f} MB", f"{busy:.0%}"]
            lines.append("".join(f"| {cell} " for cell in cells) + "|")
        return "\n".join(lines)
