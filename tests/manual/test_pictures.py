import re

from tests.manual.examples import CHECKOUT, PAGES
from tests.manual.pictures import FOLDER, PICTURES, latencies


def test_every_picture_is_made_shown_and_small():
    text = "\n".join(page.read_text() for pattern in PAGES for page in CHECKOUT.glob(pattern))
    sizes = {file.name: file.stat().st_size for file in FOLDER.iterdir()}
    assert set(PICTURES) <= set(sizes) == set(re.findall(r"images/([\w.-]+)\)", text))
    assert max(sizes.values()) < 400_000


def test_the_latency_chart_reads_the_speed_pages_table():
    stated = re.findall(r"\| ([\d.]+)x \|$", (CHECKOUT / "docs/speed.md").read_text(), re.M)
    assert {f"{baseline / ours:.1f}" for ours, baseline in latencies().values()} <= set(stated)
