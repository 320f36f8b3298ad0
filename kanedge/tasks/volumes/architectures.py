"""The networks that segment volumes."""

from dataclasses import replace
from functools import partial

from kanedge.models.architecture import Architecture, OptimizerConfig
from kanedge.models.ukan_3d import UKAN3D, CompactUKAN3D
from kanedge.tasks.volumes.spec import VolumeSpec

_UKAN_3D = Architecture(
    UKAN3D,
    VolumeSpec,
    optimizer_config=OptimizerConfig(batch_size=2, learning_rate=6e-3),
    published=OptimizerConfig(2, 1e-2, warm_up=0.1, first=0.5, last=0.5, decay=1e-4, muon=False),
    weighs_classes=False,
)
ARCHITECTURES = {
    "ukan-3d": replace(_UKAN_3D, network=partial(CompactUKAN3D, excite=False)),
    "ukan-3d-large": replace(_UKAN_3D, network=partial(UKAN3D, excite=False)),
    "ukan-se-3d": replace(_UKAN_3D, network=CompactUKAN3D),
    "ukan-se-3d-large": _UKAN_3D,
}
