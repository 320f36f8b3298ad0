import re

from tests.manual.examples import CHECKOUT, PAGES
from tests.manual.pictures import FOLDER, PICTURES, latencies


def test_every_picture_is_made_shown_and_small():
    text = "\n".join(page.read_text() for pattern in PAGES for page in CHECKOUT.glob(pattern))
    sizes = {file.name: file.stat().st_size for file in FOLDER.iterdir()}
    assert set(PICTURES) <= set(sizes) == set(re.findall(r"images/([\w.-]+)\)", text))
    assert max(sizes.values()) < 400_000


def test_the_latency_chart_reads_the_manuals_table():
    page = (CHECKOUT / "docs/own-networks.md").read_text()
    charted = {f"{baseline / ours:.2g}" for ours, baseline in latencies().values()}
    assert len(latencies()) == 7 and charted <= set(re.findall(r"\| ([\d.]+)x \|$", page, re.M))
