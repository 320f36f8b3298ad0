"""Reading a checkpoint that U-KAN's published code wrote."""

import pickle
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F

from kanedge.arrays import Size
from kanedge.errors import InputError
from kanedge.models import registry
from kanedge.models.checkpoint import Checkpoint, refuse_non_finite
from kanedge.runtime.spec import class_name
from kanedge.tasks.images.spec import spec_for

Triple = tuple[float, float, float]
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_LANDMARK = "patch_embed3.proj.weight"
_BLOCKS = (("block1", "norm3"), ("block2", "norm4"), ("dblock1", "dnorm3"), ("dblock2", "dnorm4"))


def _layer_names() -> Iterator[tuple[str, str]]:
    """Each layer's name in our UKAN, and in theirs."""
    for ours, theirs, count in (("encoders", "encoder", 3), ("decoders", "decoder", 5)):
        for stage in range(count):
            for part, index in (("0.0", 0), ("0.1", 1), ("1.0", 3), ("1.1", 4)):
                yield f"{ours}.{stage}.{part}", f"{theirs}{stage + 1}.conv.{index}"
    for stage in range(2):
        yield f"embeds.{stage}.0", f"patch_embed{stage + 3}.proj"
        yield f"embeds.{stage}.1", f"patch_embed{stage + 3}.norm"
    for stage, (block, norm) in enumerate(_BLOCKS):
        yield f"blocks.{stage}.before", f"{block}.0.norm2"
        yield f"blocks.{stage}.after", norm
        for layer in range(3):
            ours, depthwise = f"blocks.{stage}.layers", f"{block}.0.layer.dwconv_{layer + 1}"
            yield f"{ours}.{2 * layer}", f"{block}.0.layer.fc{layer + 1}"
            yield f"{ours}.{2 * layer + 1}.0", f"{depthwise}.dwconv"
            yield f"{ours}.{2 * layer + 1}.1", f"{depthwise}.bn"
    yield "head", "final"


def _read_state(path: Path) -> dict[str, Tensor]:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            is_plain = path.suffix == ".safetensors"
            state: Any = load_file(path) if is_plain else torch.load(path, "cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        if "GLOBAL" in str(error):
            raise InputError(
                f"{path} holds pickled code, which kanedge never runs. "
                "Save only the weights: torch.save(model.state_dict(), FILE)."
            ) from None
        raise InputError(f"{path} is not a PyTorch file of plain weights") from None
    except (RuntimeError, OSError, EOFError, KeyError, IndexError, ValueError, SafetensorError):
        raise InputError(f"{path} is damaged, or not a PyTorch checkpoint") from None
    for wrapper in ("state_dict", "model_state_dict", "model"):
        if isinstance(state, dict) and isinstance(state.get(wrapper), dict):
            state = state[wrapper]
    tensors = state.items() if isinstance(state, dict) else ()
    state = {str(key): value for key, value in tensors if isinstance(value, Tensor)}
    if not state:
        raise InputError(f"{path} is not a U-KAN checkpoint: it is not a state dict")
    # Lightning, DataParallel and torch.compile each put the network behind a prefix. What lies
    # outside it, such as a loss's weights or an averaged copy, is not the network's.
    prefixes = (key.removesuffix(_LANDMARK) for key in state if key.endswith(_LANDMARK))
    prefix = min(prefixes, key=lambda found: ("ema" in found, len(found)), default="")
    state = {k.removeprefix(prefix): v for k, v in state.items() if k.startswith(prefix)}
    refuse_non_finite(state, path)
    return state


def _options(state: dict[str, Tensor]) -> dict[str, Any]:
    functions = state["block1.0.layer.fc1.spline_weight"].shape[2]
    order = state["block1.0.layer.fc1.grid"].shape[1] - functions - 1
    widths = [len(state[f"{norm}.weight"]) for norm in ("dnorm4", "norm3", "norm4")]
    return {"widths": widths, "grid_size": functions - order, "order": order}


def _take_kan(state: dict[str, Tensor], name: str, path: Path) -> dict[str, Tensor]:
    splines = state.pop(f"{name}.spline_weight").float()
    splines = splines * state.pop(f"{name}.spline_scaler", torch.ones(1))[..., None]
    knots = state.pop(f"{name}.grid")
    if not (knots.diff(dim=1) > 0).all():
        raise InputError(f"{path}: the knots of {name}.grid do not rise, so its splines are NaN")
    base = state.pop(f"{name}.base_weight")[:, None]
    return {"weight": torch.cat([base, splines.mT], 1), "knots": knots}


def _class_names(outputs: int, given: tuple[str, ...] | None) -> tuple[str, ...]:
    """As many as the outputs for an argmax, and otherwise one more, for a sigmoid on each."""
    if given is None:
        given = ("target",) if outputs == 1 else tuple(f"class{i + 1}" for i in range(outputs))
    names = given if class_name(given[0]) == "background" else ("background", *given)
    if len(names) not in (max(outputs, 2), outputs + 1):
        raise InputError(f"the checkpoint has {outputs} outputs, but --classes names {len(given)}")
    return names


def import_ukan(
    path: Path,
    size: Size = (256, 256),
    classes: tuple[str, ...] | None = None,
    mean: Triple | None = None,
    std: Triple | None = None,
    **settings: Any,
) -> Checkpoint:
    if (mean is None) != (std is None):
        raise InputError("give both --mean and --std, or neither")
    authors_way = mean is None
    if authors_way:
        # They apply RGB statistics to BGR pixels, and then divide by 255 once more.
        std = (255 * _IMAGENET_STD[2], 255 * _IMAGENET_STD[1], 255 * _IMAGENET_STD[0])
        mean, settings = _IMAGENET_MEAN[::-1], {"resize": "linear", **settings}
    state = _read_state(path)
    weights: dict[str, Tensor] = {}
    try:
        options, outputs = _options(state), len(state["final.weight"])
        names = _class_names(outputs, classes)
        spec = spec_for(names, size=size, mean=mean, std=std, **settings)
        spec = spec.updated(needs_colour=bool(spec.host))
        network = registry.build("ukan", spec, options)
        for ours, theirs in _layer_names():
            keys = network.get_submodule(ours).state_dict()
            if "knots" in keys:
                layer = _take_kan(state, theirs, path)
            else:
                layer = {key: state.pop(f"{theirs}.{key}") for key in keys}
            weights |= {f"{ours}.{key}": value for key, value in layer.items()}
        if state:
            raise InputError(f"{path} is not a plain U-KAN checkpoint: it also has {min(state)}")
        if authors_way:
            weights["encoders.0.0.0.weight"] = weights["encoders.0.0.0.weight"].flip(1)
        # A sigmoid is a softmax against a background whose logit is 0.
        extra = len(names) - outputs
        weights["head.weight"] = F.pad(weights["head.weight"], (0, 0, 0, 0, 0, 0, extra, 0))
        weights["head.bias"] = F.pad(weights["head.bias"], (extra, 0))
        network.load_state_dict(weights)
    except KeyError as missing:
        raise InputError(f"{path} is not a U-KAN checkpoint: it lacks {missing.args[0]}") from None
    except (RuntimeError, IndexError) as error:
        cause = str(error).splitlines()[-1].strip()
        raise InputError(f"{path} is not a U-KAN checkpoint: {cause}") from None
    return Checkpoint(network.eval(), spec, "ukan", options)
