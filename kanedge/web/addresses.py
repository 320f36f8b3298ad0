"""The addresses at which other devices can reach this machine."""

import ipaddress
import re
import socket

import psutil

# Containers, virtual machines, tunnels, and a Jetson's USB port.
_VIRTUAL = re.compile(
    r"docker|br-|veth|virbr|vmnet|vbox|lx[cd]|cni|l4tbr|u?tun|tap|wg|tailscale|zt"
)


def reachable(family: socket.AddressFamily) -> list[str]:
    """The likeliest first. It asks the system, and sends nothing."""
    states, found = psutil.net_if_stats(), []
    for name, entries in psutil.net_if_addrs().items():
        for entry in entries if name in states and states[name].isup else ():
            address = ipaddress.ip_address(entry.address) if entry.family == family else None
            if address and not (address.is_loopback or address.is_link_local):
                found.append((bool(_VIRTUAL.match(name)), not name.startswith("wl"), str(address)))
    return [address for *_, address in sorted(found)]
