"""The networks that segment whole images, by their names for `kanedge train --model`."""

from dataclasses import replace
from functools import partial

from kanedge.models.architecture import Architecture, OptimizerConfig
from kanedge.models.ukabs import UKABS, CompactUKABS
from kanedge.models.ukan import UKAN
from kanedge.models.upkan import UPKAN, CompactUPKAN

_UKABS = Architecture(
    UKABS,
    settings={"lesion": ()},
    published=OptimizerConfig(8, 1e-4, warm_up=0, last=0.1, decay=0, muon=False),
    weighs_classes=False,
)
ARCHITECTURES = {
    "upkan": Architecture(CompactUPKAN),
    "upkan-nospline": Architecture(partial(CompactUPKAN, splines=False)),
    "upkan-large": Architecture(UPKAN),
    "upkan-large-nospline": Architecture(partial(UPKAN, splines=False)),
    "ukan": Architecture(UKAN),
    "ukan-nospline": Architecture(partial(UKAN, splines=False)),
    "ukabs": replace(_UKABS, network=CompactUKABS, settings={"lesion": (), "size": (128, 128)}),
    "ukabs-large": _UKABS,
}
