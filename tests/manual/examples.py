"""The commands and the Python that the README and the docs show, and how the tests run them."""

import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
PAGES = "README.md", "docs/*.md", "calibration/*.md", "export/*.md", "kanedge/shipped/*/README.md"

NOT_RUN = {
    r"kanedge build|csi://": "needs an NVIDIA GPU or a Jetson's camera",
    r"kanedge (deploy|fetch) .*--mqtt": "needs a robot, which tests/fleet gives it",
    r"kanedge bench|kanedge demo$": "takes long, and has a shorter test of its own",
}
"""Their options are still checked against the command line's."""
LONG = (
    r"--teacher|train (thyroid|coffee)|ours\.safetensors --int8|explain ultrasound|--prune"
    r"|--target jetson"
)
"""These take long, and a sister of each is run. `make examples` runs them too."""
SERVICES = "cart", "collect", "studio"
_SHORTER = {
    "train": "--epochs 1 --threads 1",
    "adapt": "--minutes 0.01",
    "explain": "--curves 1",
    "cart": "--dicom-port 0 --page-port 0",
    "studio": "--port 0",
}
_SMALLER = {
    "hippocampus": "--option widths=8,8,8 --option kan_layers=1",
    "ecg5000": "",
    "baseline.edf": "",
}
"""By the name of the data. Any other is of images."""
_DROPPED = "--minutes", "--epochs"


@dataclass(frozen=True)
class Example:
    page: str
    text: str

    def __str__(self):
        return f"{self.page}: {self.text.splitlines()[-1][:80]}"

    @property
    def words(self):
        """After `kanedge`, and before any redirection."""
        words = shlex.split(self.text, comments=True)[1:]
        return words[: words.index(">")] if ">" in words else words

    @property
    def excuse(self):
        line = shlex.join(["kanedge", *self.words])
        if re.search(LONG, line) and not os.environ.get("KANEDGE_LONG_EXAMPLES"):
            return "takes long"
        return next((why for pattern, why in NOT_RUN.items() if re.search(pattern, line)), None)


def _blocks(language):
    for page in (page for pattern in PAGES for page in sorted(CHECKOUT.glob(pattern))):
        for block in re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S):
            yield str(page.relative_to(CHECKOUT)), block


def commands():
    """Each once, where it first appears. Those that differ only in their budgets are the same."""
    found, nobody = {}, Peers("broker", "camera", "other")
    for page, block in _blocks("sh"):
        for line in block.replace("\\\n", " ").splitlines():
            if line.startswith("kanedge "):
                example = Example(page, line)
                found.setdefault((example.excuse, *shortened(example.words, nobody)), example)
    return list(found.values())


def programs():
    return [Example(page, block) for page, block in _blocks("python")]


@dataclass(frozen=True)
class Peers:
    """The test's own servers on loopback, as HOST:PORT."""

    broker: str
    camera: str
    other: str

    def in_place_of(self, word, before):
        """Whatever names another machine or a camera becomes one of these."""
        if re.match(r"mqtts?://", word):
            return f"mqtt://{self.broker}"
        if "://" in word or (word.isdigit() and re.fullmatch(r"[^-].*|--video|--camera", before)):
            return f"http://{self.camera}/"
        if peer := re.fullmatch(r"(\w+@)?[\w.-]+:\d+", word):
            return (peer[1] or "") + self.other
        if re.fullmatch(r"--(\w+-)?host", before) and re.fullmatch(r"[\d.]+", word):
            return "127.0.0.1"
        return "0" if before.endswith("-port") else word


def shortened(words, peers):
    """With small budgets, free ports and the test's own peers."""
    pairs = list(zip(words, ["", *words], strict=False))
    kept = [peers.in_place_of(*pair) for pair in pairs if not set(pair) & set(_DROPPED)]
    kept += _SHORTER.get(words[0], "").split()
    if words[0] == "train" and "--from" in kept:
        kept[kept.index("--from") + 1] = "small.safetensors"
    elif words[0] == "train":
        kept += _SMALLER.get(words[1], "--size 64").split()
    if words[0] == "run" and peers.camera in " ".join(kept):
        kept += ["--max-frames", "3"]
    return kept
