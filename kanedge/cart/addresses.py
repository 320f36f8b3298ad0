"""Hosts, ports and networks, as they are typed or copied from a device's screen."""

import ipaddress
import re
from contextlib import suppress

from kanedge.cart.validation import tidied
from kanedge.errors import InputError

Network = ipaddress.IPv4Network | ipaddress.IPv6Network


def checked_host(text: str) -> str:
    """An address or a name. It is not looked up."""
    host = tidied(text).removeprefix("[").removesuffix("]")
    with suppress(ValueError):
        if re.fullmatch(r"[\d.]+", host):
            # Scanners show 192.168.001.020, which the system would read as octal: 192.168.1.16.
            return str(ipaddress.IPv4Address(".".join(str(int(n)) for n in host.split("."))))
        if ":" in host:
            return str(ipaddress.IPv6Address(host))
        if re.fullmatch(r"[\w.-]+", host):
            return host.encode("idna").decode()
    raise InputError(f"'{text}' is not an address such as 192.168.1.20, or a host's name")


def endpoint(text: str) -> tuple[str, int] | None:
    """None unless it has the form HOST:PORT."""
    match = re.fullmatch(r"(\[.+\]|[^:/]+) ?: ?(\d{1,5})", tidied(text))
    return (checked_host(match[1]), int(match[2])) if match and 0 < int(match[2]) < 65536 else None


def network(text: str) -> Network | None:
    """ADDRESS or ADDRESS/BITS. None for a name."""
    host, slash, bits = text.partition("/")
    try:
        given = ipaddress.ip_interface(checked_host(host) + slash + bits.strip())
    except InputError:
        raise
    except ValueError:
        return None
    if given.ip != given.network.network_address:  # As a device shows its own address.
        raise InputError(
            f"'{text}' is ambiguous: give {given.ip} for that device, "
            f"or {given.network} for all on its network"
        )
    return given.network
