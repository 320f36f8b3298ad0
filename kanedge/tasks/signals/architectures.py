"""The autoencoders."""

from functools import partial

from kanedge.models.architecture import Architecture, OptimizerConfig
from kanedge.models.autoencoders import Autoencoder
from kanedge.tasks.signals.spec import SignalSpec

ARCHITECTURES = {
    name + "-variational" * variational: Architecture(
        partial(Autoencoder, convolutional="c" in name, kan="k" in name, variational=variational),
        SignalSpec,
        optimizer_config=OptimizerConfig(batch_size=32, learning_rate=8e-3),
    )
    for name in ("ae", "kae", "cae", "kcae")
    for variational in (False, True)
}
