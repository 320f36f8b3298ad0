"""The built wheel, with only the packages that it asks for. `make installs` does it for real."""

import json
import subprocess
import sys
import zipfile
from importlib.metadata import PathDistribution, distribution
from pathlib import Path

import numpy as np
import pytest
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from PIL import Image

from tests.samples import leaf_photo, save
from tests.scanner import drawn_scan

CHECKOUT = Path(__file__).parents[1]


def link_requirements(package, site, extras=()):
    for requirement in map(Requirement, package.requires or ()):
        marker = requirement.marker
        if marker and not any(marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            continue
        found = distribution(requirement.name)
        assert found.version in requirement.specifier
        for top in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(found.locate_file(top))
        link_requirements(found, site, requirement.extras)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    (wheel,) = WheelBuilder(str(CHECKOUT)).build(directory=str(site), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    link_requirements(PathDistribution(next(site.glob("kanedge-*.dist-info"))), site)
    return site


@pytest.fixture
def installed(site):
    def run(*arguments):
        start = f"import sys; sys.path.append({str(site)!r}); from kanedge.cli import main; main()"
        command = [sys.executable, "-I", "-S", "-c", start, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True)

    return run


def test_it_holds_the_whole_package_and_the_licence(site):
    def files(root):
        paths = (path for path in (root / "kanedge").rglob("*") if path.is_file())
        return {path.relative_to(root) for path in paths if "__pycache__" not in path.parts}

    assert files(site) == files(CHECKOUT)
    assert "Apache License" in next(site.glob("kanedge-*/licenses/LICENSE")).read_text()


def test_the_shipped_models_run_and_score_without_torch(site, installed, drawn):
    assert not (site / "torch").exists()
    photo, scan = save(Path("a.jpg"), leaf_photo()[0]), save(Path("b.png"), drawn_scan()[0])
    assert "moderate" in installed("run", "leaf", photo).stdout
    assert json.loads(installed("run", "surface", scan, "--json").stdout)["basis"] == "frame"
    outlined = installed("run", "ultrasound", scan, "--auto-box", "--json", "--out", "out")
    mask = np.asarray(Image.open(json.loads(outlined.stdout)["mask"]))
    assert np.mean(mask == drawn_scan()[1]) > 0.99 > np.mean(mask == 0)
    assert "Severity error" in installed("eval", "leaf", drawn, "--out", "a.html").stdout


@pytest.mark.parametrize(
    ("command", "extra", "package"),
    [
        ("export", "train", "torch"),
        ("bench leaf --plot a.png", "bench", "nncf"),
        ("cart", "cart", "uvicorn"),
    ],
)
def test_a_command_names_the_extra_and_the_packages_that_it_lacks(
    installed, command, extra, package
):
    done = installed(*command.split())
    assert done.returncode == 2 and f"'{extra}' extra. Run: " in done.stderr
    packages = done.stderr.partition(" install ")[2].replace(sys.executable, "")
    assert f"'{package}" in packages and "kanedge" not in packages
