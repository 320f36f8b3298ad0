import re
from importlib import import_module

from kanedge import errors
from tests.manual.examples import CHECKOUT, PAGES
from tests.manual.reference import PAGE, up_to_date

SOURCE = "\n".join(path.read_text() for path in CHECKOUT.glob("kanedge/**/*.py"))


def first_cells(heading):
    section = PAGE.read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return {row[0]: row[1] for row in re.findall(r"^\| (.+?) \| (.+?) \|", section, re.M)}


def test_the_commands_are_those_of_the_command_line():
    assert PAGE.read_text() == up_to_date(), "run: python -m tests.manual.reference"


def test_every_extra_is_listed():
    table = (CHECKOUT / "pyproject.toml").read_text().split("optional-dependencies]")[1]
    extras = set(re.findall(r"^(\w+) = \[", table.partition("\n[")[0], re.M))
    assert set(re.findall(r"`(\w+)`", " ".join(first_cells("Extras")))) == extras
    assert set(errors._EXTRAS) <= extras


def test_every_environment_variable_is_listed():
    used = set(re.findall(r'environ(?:\.get\(|\.setdefault\(|\[)"(\w+)"', SOURCE))
    listed = PAGE.read_text().partition("## Environment variables")[2].partition("\n## ")[0]
    assert len(used) > 3 and used <= set(re.findall(r"`(\w+)", listed))


def test_each_stored_format_has_its_version():
    def module(name):
        return import_module(f"kanedge.{name}")

    versions = {
        "checkpoint": module("models.checkpoint").FORMAT,
        "bundle": module("runtime.bundle").FORMAT,
        "outbox": module("fleet.outbox")._SCHEMA.version,
        "survey": module("fleet.survey.store")._SCHEMA.version,
        "spool": module("cart.spool")._SCHEMA.version,
    }
    listed = first_cells("Stored formats")
    assert {name: int(listed[name]) for name in versions} == versions


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in (page for pattern in PAGES for page in CHECKOUT.glob(pattern)):
        for file, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert not broken
