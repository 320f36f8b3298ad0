"""The SAM that adaptation starts from: one of ours, or a published one."""

import re
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from kanedge import shipped
from kanedge.arrays import subsample
from kanedge.errors import InputError, require_extra
from kanedge.models import registry
from kanedge.models.checkpoint import Checkpoint, load_checkpoint
from kanedge.models.forward import normalise
from kanedge.models.sam.published import PublishedSAM
from kanedge.runtime.spec import Spec
from kanedge.tasks.prompted.boxes import ellipse_in
from kanedge.tasks.prompted.evaluation import mask_dice
from kanedge.tasks.prompted.findings import Finding
from kanedge.tasks.prompted.prompts import Prompt, view
from kanedge.tasks.prompted.spec import PromptedSpec, Prompting
from kanedge.training.adaptation.scans import BoxedScan

_TRIED_SCANS = 4


def is_published(model: str) -> bool:
    """A folder that `transformers` saved, or a name on the hub that is no path here."""
    path = Path(model)
    on_hub = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", model) and path.suffix != ".safetensors"
    return (path / "config.json").is_file() or bool(on_hub and not path.parent.exists())


def _read(name: str) -> tuple[Any, dict[str, Any]]:
    require_extra("sam", "A published SAM")
    from transformers import AutoConfig, ImageProcessingMixin, SamModel

    try:
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        if config.model_type != "sam":
            raise InputError(f"it is a {config.model_type} model, and this needs a SAM")
        processing = ImageProcessingMixin.get_image_processor_dict(name)[0]
        sam, loaded = SamModel.from_pretrained(name, dtype=torch.float32, output_loading_info=True)
    except (OSError, ValueError) as error:
        raise InputError(f"{name} cannot be loaded: {str(error).splitlines()[0]}") from None
    if loaded["missing_keys"]:
        raise InputError(f"{name} lacks the weights {min(loaded['missing_keys'])}")
    return sam, processing


@torch.no_grad()
def _best_token(
    network: PublishedSAM, decoder: Any, spec: PromptedSpec, scans: list[BoxedScan]
) -> int:
    """Of SAM's mask tokens, the one whose masks best fill their boxes. That takes no labels."""
    fits = np.zeros(decoder.num_mask_tokens)
    for scan in subsample(scans, _TRIED_SCANS):
        prompt, size = Prompt(scan.box), (scan.rgb.shape[1], scan.rgb.shape[0])
        x = normalise(torch.tensor(view(scan.rgb, prompt, spec)[None]), spec)
        tokens, features = network.decode(x[0])
        for token in range(len(fits)):
            network.copy_head(decoder, token)
            outputs = network.head(tokens[:, token, None], network.maps(features))[0].numpy()
            found = Finding(spec, size, prompt, outputs).mask
            fits[token] += mask_dice(ellipse_in(scan.box, size), found)
    return int(fits.argmax())


def _published(name: str, scans: list[BoxedScan]) -> Checkpoint[PromptedSpec]:
    sam, processing = _read(name)
    side = sam.config.vision_config.image_size
    spec = PromptedSpec(
        size=(side, side), mean=(0, 0, 0), std=(1, 1, 1), prompting=Prompting(context=None)
    )
    config = {key: value for key, value in sam.config.to_dict().items() if key[0] != "_"}
    options = {"config": config, "channels": sam.mask_decoder.upscale_conv2.out_channels}
    if processing.get("do_normalize", True):
        options |= {"mean": processing["image_mean"], "std": processing["image_std"]}
    network = registry.build("published-sam", spec, options).eval()
    assert isinstance(network, PublishedSAM)
    network.sam.load_state_dict(sam.state_dict(), strict=False)
    token = _best_token(network, sam.mask_decoder, spec, scans)
    network.copy_head(sam.mask_decoder, token)
    return Checkpoint(network, spec, "published-sam", options | {"token": token})


def own_base(model: str) -> Checkpoint[PromptedSpec]:
    base = load_checkpoint(shipped.locate(model, want_checkpoint=True), Spec)
    if not isinstance(base.spec, PromptedSpec):
        raise InputError(
            f"only a SAM can be adapted, and {model} takes {base.spec.takes} with no box. "
            "Try: kanedge train --from"
        )
    return cast(Checkpoint[PromptedSpec], base)


def load_base(model: str, scans: list[BoxedScan]) -> Checkpoint[PromptedSpec]:
    return _published(model, scans) if is_published(model) else own_base(model)
