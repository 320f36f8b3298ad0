"""A robot's results, as many as are wanted."""

import uuid
from datetime import datetime, timezone

from kanedge.fleet.messages import Severity
from kanedge.io.position import Position


def result(number: int, robot: str = "r") -> Severity:
    row, along = divmod(number % 250_000, 500)
    return Severity(
        id=uuid.uuid4().hex,
        robot=robot,
        time=datetime.fromtimestamp(
            1.78e9 + 7 * 86400 * (number // 250_000) + number % 250_000 / 30, timezone.utc
        ),
        position=Position(lat=45 + row * 1e-5, lon=7 + along * 1e-5),
        model="leaf",
        source="camera",
        width=2560,
        height=1920,
        severity_pct=number % 977 / 40,
        basis="leaf",
        grade="mild",
        lesion_count=3,
        leaf_pct=20 + number % 31,
        severity_by_class={"lesion": number % 977 / 40},
        grade_limits=(0.1, 5, 15),
    )
