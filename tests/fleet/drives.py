"""Simulated surveys whose truth is known, for the tests and benchmarks."""

import math
import uuid
from datetime import datetime, timedelta, timezone

import numpy as np

from kanedge.fleet.messages import Severity
from kanedge.io.position import METRES_PER_DEGREE, Position

OUTBREAKS = {(22, 15), (62, 38)}
"""Metres east and north. The first has grown since the earlier drive, and the second is new."""
_DRIFT_SECONDS = 120


def at(north, east=0, error_m=None):
    """Metres from 60 N, 10 E, where a degree of longitude is half as long as one of latitude."""
    lat, lon = 60 + north / METRES_PER_DEGREE, 10 + 2 * east / METRES_PER_DEGREE
    return Position(lat=lat, lon=lon, error_m=error_m)


def result(severity, position, day=1, **more):
    fields = {"robot": "r", "model": "m", "source": "s", "basis": "leaf", "grade": None, **more}
    fields.setdefault("time", datetime(2026, 6, 1, tzinfo=timezone.utc) + timedelta(day - 1))
    size = {"width": 4, "height": 3, "lesion_count": 1}
    return Severity(id=uuid.uuid4().hex, position=position, severity_pct=severity, **size, **fields)


def _errors(rng, count, error_m, step_s):
    """Along each axis. With no `step_s`, each fix has an error of its own."""
    errors, kept = rng.normal(0, error_m, (count, 2)), math.exp(-step_s / _DRIFT_SECONDS)
    for index in range(1, count if step_s else 0):
        errors[index] = kept * errors[index - 1] + math.sqrt(1 - kept**2) * errors[index]
    return errors


def _visit(places, severities, leaves, day, errors, declared_m):
    seen = zip((places + errors).tolist(), severities.tolist(), leaves.tolist(), strict=True)
    return [
        result(severity, at(y, x, declared_m), day + index / 86400, leaf_pct=leaf)
        for index, ((x, y), severity, leaf) in enumerate(seen)
    ]


def drive_twice(error_m, drifts, declared, every_m=0.5, seed=0):
    """Rows 3 m apart in 84 by 54 m, at 1 m/s. A week later, 1.5 m to the side.

    Gives the results, and the true change of the field's mean.
    """
    rng, along = np.random.default_rng(seed), np.arange(0, 84, every_m)
    places = np.array([(x, 3.0 * row) for row in range(18) for x in along[:: -1 if row % 2 else 1]])
    near = [np.exp(-np.square(places - centre).sum(1) / 50) for centre in sorted(OUTBREAKS)]
    leaves, results, means = rng.uniform(15, 60, len(places)), [], []
    visits = (1, 0, 1 + 12 * near[0]), (8, 1.5, 3 + 35 * near[0] + 22 * near[1])
    for day, aside, level in visits:
        severities = np.minimum(100, level * rng.gamma(6, 1 / 6, len(places)))
        errors = _errors(rng, len(places), error_m, every_m * drifts) + np.array([0, aside])
        results += _visit(places, severities, leaves, day, errors, error_m if declared else None)
        means.append(np.average(severities, weights=leaves))
    return results, means[1] - means[0]


def photograph_twice(error_m, declared, seed=0):
    """Thirty very different plants, 15 m apart, which hardly change."""
    rng = np.random.default_rng(seed)
    places = 15.0 * np.array([(5 - x if y % 2 else x, y) for y in range(5) for x in range(6)])
    first = rng.uniform(1, 30, 30)
    second, results = first + rng.uniform(-1, 1, 30), []
    for day, severities in ((1, first), (8, second)):
        errors, declared_m = _errors(rng, 30, error_m, 0), error_m if declared else None
        results += _visit(places, severities, np.full(30, 40.0), day, errors, declared_m)
    return results, second.mean() - first.mean()


def listed(site, patches, error_m):
    """The planted outbreaks that have a patch's marker on them, give or take the fixes' error."""
    markers = [site.point(p.areas[0].column + 0.5, p.areas[0].row + 0.5) for p in patches]
    return {
        (east, north)
        for east, north in OUTBREAKS
        for lon, lat in markers
        if at(north, east).metres_to(Position(lat=lat, lon=lon)) < 6 + 2.5 * error_m
    }
