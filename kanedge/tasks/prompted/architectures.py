"""The networks that outline what is in a box."""

from kanedge.models.architecture import Architecture
from kanedge.models.sam.compact import CompactSAM
from kanedge.models.sam.published import PublishedSAM
from kanedge.tasks.prompted.spec import PromptedSpec

ARCHITECTURES = {
    "bayes-sam": Architecture(CompactSAM, PromptedSpec, {"size": (160, 160)}),
    "published-sam": Architecture(PublishedSAM, PromptedSpec, trainable=False),
}
