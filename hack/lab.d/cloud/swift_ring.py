"""swift_ring.py KIND PORT: writes a Swift ring with a single device."""

import sys

from swift.common.ring import RingBuilder

kind, port = sys.argv[1], int(sys.argv[2])
builder = RingBuilder(4, 1, 1)
builder.add_dev(
    {
        "region": 1,
        "zone": 1,
        "ip": "127.0.0.1",
        "port": port,
        "device": "d1",
        "weight": 1,
        "replication_ip": "127.0.0.1",
        "replication_port": port,
        "meta": "",
    }
)
builder.rebalance()
builder.get_ring().save(f"/etc/swift/{kind}.ring.gz")
