import sys
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from kanedge.cli import tables
from kanedge.errors import require_extra


class Job(str, Enum):
    field = "field"
    cart = "cart"


def demo(
    job: Annotated[Job, typer.Argument(help="Which job to show.")] = Job.field,
    out: Annotated[Path, typer.Option(help="Where its files go.")] = Path("kanedge-demo"),
    stay: Annotated[
        bool | None, typer.Option(help="Keep the cart's page open. By default, in a terminal.")
    ] = None,
) -> None:
    """Export leaf and survey a synthetic field, or run the cart on a synthetic scanner."""
    require_extra("demo", "The demo")
    if job is Job.cart:
        _cart(out, sys.stdout.isatty() if stay is None else stay)
    else:
        _field(out)


def _cart(out: Path, stay: bool) -> None:
    require_extra("cart", "The cart's demo")
    from kanedge.tools.demo.cart import cart_demo
    from kanedge.web.server import until_signal

    with cart_demo(out) as shown:
        print("A synthetic scanner's video was calibrated, boxed, followed, frozen and accepted.")
        names = {"longest": "longest, mm", "perpendicular": "across, mm", "area": "area, mm2"}
        tables.show(
            ["lesion", "true", "measured"],
            [
                (n, getattr(shown.true, key), getattr(shown.measured, key))
                for key, n in names.items()
            ],
        )
        print(f"The PACS got {len(shown.filed)} DICOM objects: {shown.filed[0].parent}")
        print(f"The picture is {shown.picture}\nThis is not a certified medical device.")
        if not stay:
            print("To try the page yourself: kanedge demo cart --stay")
            return
        with until_signal():
            print(f"Now try it yourself at {shown.url}\nCtrl+C stops it.", flush=True)


def _field(out: Path) -> None:
    from kanedge.exporting import export
    from kanedge.loading import load_for_images
    from kanedge.tools.demo.leaves import measure_synthetic_leaves
    from kanedge.tools.demo.survey import survey_synthetic_field

    exported, picture = export("leaf", out / "bundle", int8=True), out / "kanedge-demo.png"
    model = load_for_images(exported, threads=1, brief=True)
    specimens = measure_synthetic_leaves(model, exported.report.predict_ms, picture)
    tables.show(
        ["grade", "true %", "measured %"],
        [
            (s.result.grade or s.result.reason, s.true_severity, s.result.severity_pct)
            for s in specimens
        ],
    )
    results, page = survey_synthetic_field(model, out / "survey")
    print(f"The picture is {picture}\nThe map of {results} results is {page}")
    print(f"Now try your own photos: kanedge run {exported.folder} PHOTOS --out results")
