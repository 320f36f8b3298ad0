"""Trains the shipped `leaf` model."""

from dataclasses import replace
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn

from kanedge.data.dataset import open_dataset
from kanedge.models.checkpoint import Checkpoint
from kanedge.recipes import leaf_sources
from kanedge.training.job import Design, fit, untrained
from kanedge.training.loop import Schedule
from kanedge.training.sources import dataset_source

PRETRAINED = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
_SIZE = (320, 256)  # Cameras are wider than tall, and lesion edges gain from every pixel.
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


def _load_encoder(model: Checkpoint) -> None:
    weights = load_file(hf_hub_download(PRETRAINED, "model.safetensors"))
    weights["conv_stem.weight"] *= (torch.tensor(model.spec.std) / torch.tensor(_IMAGENET_STD))[
        :, None, None
    ]
    stages = [model.network.get_submodule(f"down.{stage}") for stage in range(3)]
    layers = [m for s in stages for m in s.modules() if isinstance(m, nn.Conv2d | nn.BatchNorm2d)]
    names = [name for pair in _pretrained_names() for name in pair]
    for layer, name in zip(layers, names, strict=False):
        layer.load_state_dict({key: weights[f"{name}.{key}"] for key in layer.state_dict()})
    # The first filters are general, and their gradients would be a third of each step's time.
    model.network.get_submodule("down.0.0").requires_grad_(False)


def train_leaf(data: Path, out: Path, schedule: Schedule) -> Checkpoint:
    """`data` holds the folders coffee, potato, plantdoc and pitting."""
    datasets = [open_dataset(data / name) for name in ("coffee", "potato", "plantdoc")]
    model = untrained(Design("upkan", settings={"size": _SIZE}), datasets, schedule.seed)
    _load_encoder(model)
    coffee, potato, plantdoc = (dataset_source(dataset, model.spec) for dataset in datasets)
    empty = leaf_sources.empty_frames(data / "pitting" / "train", share=4.5)
    sources = [
        replace(leaf_sources.favouring_lesions(coffee), share=40),
        replace(potato, share=29),
        replace(leaf_sources.with_foliage(plantdoc), share=16),
        leaf_sources.pasted_leaves([coffee, potato], empty, share=8),
        leaf_sources.drawn_leaves(share=2.5),
        empty,
    ]
    return fit(model, datasets, schedule, out, sources)
