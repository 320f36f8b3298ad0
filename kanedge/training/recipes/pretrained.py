"""Starting a compact model's encoder from MobileNetV4's ImageNet weights."""

from dataclasses import replace

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn

from kanedge.models.checkpoint import Checkpoint
from kanedge.tasks.images.dataset import Dataset
from kanedge.tasks.images.model_setup import untrained
from kanedge.training.task import ModelConfig

PRETRAINED = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
_IMAGENET_STD = (0.229, 0.224, 0.225)


def _pretrained_names() -> list[tuple[str, str]]:
    """Each convolution and its BatchNorm in the published file, in the order that they run."""
    plain = [f"blocks.{stage}.{block}" for stage in (0, 1) for block in (0, 1)]
    mobile = ["blocks.2.0.dw_start"] + [
        f"blocks.2.{block}.{part}" for block in range(5) for part in ("pw_exp", "dw_mid", "pw_proj")
    ]
    return [
        ("conv_stem", "bn1"),
        *((f"{name}.conv", f"{name}.bn1") for name in plain),
        *((f"{name}.conv", f"{name}.bn") for name in mobile),
    ]


def load_encoder(model: Checkpoint) -> None:
    """A layer that is narrower than the published one keeps its strongest channels."""
    weights = load_file(hf_hub_download(PRETRAINED, "model.safetensors"))
    weights["conv_stem.weight"] *= (torch.tensor(model.spec.std) / torch.tensor(_IMAGENET_STD))[
        :, None, None
    ]
    if model.spec.needs_box:  # Its first plane is grey, and the other two are the prompt.
        stem = weights["conv_stem.weight"]
        weights["conv_stem.weight"] = torch.cat([stem.sum(1, True), 0.05 * stem[:, 1:]], 1)
    stages = [model.network.get_submodule(f"down.{stage}") for stage in range(3)]
    convs = [m for stage in stages for m in stage.modules() if isinstance(m, nn.Conv2d)]
    norms = [m for stage in stages for m in stage.modules() if isinstance(m, nn.BatchNorm2d)]
    kept = torch.arange(3)
    for conv, norm, (conv_name, name) in zip(convs, norms, _pretrained_names(), strict=False):
        filters = weights[f"{conv_name}.weight"]
        if conv.groups == 1:
            filters, scales = filters[:, kept], weights[f"{name}.weight"].abs()
            kept = scales.topk(conv.out_channels).indices.sort().values
        conv.load_state_dict({"weight": filters[kept]})
        each_channel = (key for key, value in norm.state_dict().items() if value.dim())
        norm.load_state_dict({key: weights[f"{name}.{key}"][kept] for key in each_channel})


def starting_model(
    design: ModelConfig, start: Checkpoint | None, datasets: list[Dataset], seed: int
) -> Checkpoint:
    """With the weights of `start`, or else with a pretrained encoder."""
    model = untrained(
        replace(design, start=start, options={} if start else design.options), datasets, seed
    )
    if not start:
        load_encoder(model)
    # The first filters are general, and their gradients would be a third of each step's time.
    model.network.get_submodule("down.0.0").requires_grad_(False)
    return model
