"""Ports for servers that must be told theirs, or that stop and come back on it."""

import socket

# Below those that the system hands out to connections, and to servers that ask for port 0.
_PORTS = range(20_000, 30_000)
_claims = []


def free_port():
    """No other caller gets it, in any process, for as long as this process lives."""
    for port in _PORTS:
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0kanedge-test-port-{port}")
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
        else:
            _claims.append(claim)
            return port
    raise OSError("no port is free")
