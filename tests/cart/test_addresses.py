"""Parsing alone: nothing here is called or looked up."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kanedge.cart.live.serving import LiveSettings
from kanedge.cart.peers import Peer, Sender
from kanedge.cart.settings import CartSettings
from kanedge.errors import InputError


@given(st.ip_addresses(v=4))
def test_an_address_padded_as_scanners_show_it_is_read_as_decimal(address):
    padded = ".".join(f"{number:03d}" for number in address.packed)
    assert Peer.parse(f"PACS@{padded}:104").host == str(address)
    assert Sender.parse(f"US1@{padded}").is_at(str(address))
    assert address in LiveSettings(igtl_allowed=(padded,)).networks[0]


@pytest.mark.parametrize(
    "text",
    [
        " MY PACS @ 192.0.2.20 : 104\r\n",
        "\ufeffMY\u00a0PACS@192.0.2.20:0104",
        "\u202aMY PACS@192.0.2.20:104\u202c",
        "MY PACS\uff20192\uff0e0.2.20\uff1a\uff11\uff10\uff14",
    ],
)
def test_a_pasted_peer_is_the_one_that_it_reads_as(text):
    assert Peer.parse(text) == Peer("MY PACS", "192.0.2.20", 104)


def test_ipv6_and_networks_are_taken():
    assert str(Peer.parse("P@[::1]:104")) == "P@[::1]:104"
    assert Sender.parse("US@[::1]").is_at("::1")
    near = Sender.parse("US@192.000.002.000/255.255.255.0")
    assert near.is_at("192.0.2.9") and not near.is_at("192.0.3.9")


@pytest.mark.parametrize(
    ("kind", "text", "cause"),
    [
        (Peer, "PACS@192.0.2:104", "not an address"),
        (Peer, "PACS@192,0,2,20:104", "not an address"),
        (Peer, "PACS@192.0.2.256:104", "not an address"),
        (Peer, "PACS@192.0.2.20", "AE@HOST:PORT"),
        (Peer, "PACS@192.0.2.20:11.112", "AE@HOST:PORT"),
        (Peer, "\u201cPACS\u201d@192.0.2.20:104", "ASCII"),
        (Sender, "A@192.0.2.1,B@192.0.2.2", "one AE@HOST"),
        (Sender, "US1@192.0.2.20:104", "not an address"),
        (Sender, "US1@192.0.2.20/24", "give 192.0.2.20 for that device, or 192.0.2.0/24"),
    ],
)
def test_what_could_mean_another_device_is_refused(kind, text, cause):
    with pytest.raises(InputError, match=cause):
        kind.parse(text)


def test_settings_are_used_as_they_were_checked():
    given = CartSettings(host="127.000.000.001", ae_title=" CART\r", institution="St\tElse\n")
    assert (given.host, given.ae_title, given.institution) == ("127.0.0.1", "CART", "St Else")
