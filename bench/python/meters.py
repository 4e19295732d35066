"""The Python side of the row python/ring. Each line of input asks for one tour of the meters, which it checks."""

import sys

import numpy as np

import granary

address, ring, folder = sys.argv[1:]
keys, readings = (np.fromfile(f"{folder}/{name}", np.uint64) for name in ("keys", "readings"))
with granary.connect(address) as client:
    meters = client.ring(ring)
    for tour, _ in enumerate(sys.stdin, 1):
        replies = meters.ask(keys, readings)
        print((replies != tour * (readings + 1)).sum(), flush=True)
