"""Import, against a forward pass written straight from the published file's layout."""

from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from scipy.interpolate import BSpline
from torch.nn import functional as F

import kanedge
from tests.samples import leaf_photo


class Published:
    """Makes each weight as it is first used, so one pass gives a state dict and its output."""

    def __init__(self, outputs):
        self.outputs, self.state = outputs, {}

    def weight(self, name, *shape, scale=None):
        scale = scale or np.prod(shape[1:]) ** -0.5
        return self.state.setdefault(name, scale * torch.randn(shape))

    def conv(self, x, name, width, kernel=3, stride=1, groups=1):
        weight = self.weight(f"{name}.weight", width, x.shape[1] // groups, kernel, kernel)
        bias = self.weight(f"{name}.bias", width, scale=1e-3)
        return F.conv2d(x, weight, bias, stride, kernel // 2, groups=groups)

    def affine(self, name, width):
        gain = self.state.setdefault(f"{name}.weight", 0.5 + torch.rand(width))
        return gain, self.weight(f"{name}.bias", width, scale=0.2)

    def bn_relu(self, x, name):
        self.state[f"{name}.num_batches_tracked"] = torch.tensor(1)
        mean = self.state.setdefault(f"{name}.running_mean", x.mean((0, 2, 3)))
        variance = self.state.setdefault(f"{name}.running_var", x.var((0, 2, 3)))
        return F.batch_norm(x, mean, variance, *self.affine(name, x.shape[1])).relu()

    def norm(self, x, name):
        width = x.shape[1]
        return F.layer_norm(x.movedim(1, 3), (width,), *self.affine(name, width)).movedim(3, 1)

    def pair(self, x, name, middle, width):
        x = self.bn_relu(self.conv(x, f"{name}.conv.0", middle), f"{name}.conv.1")
        return self.bn_relu(self.conv(x, f"{name}.conv.3", width), f"{name}.conv.4")

    def kan(self, x, name):
        width = x.shape[1]
        grid = self.state.setdefault(
            f"{name}.grid", (0.2 + 0.4 * torch.rand(width, 12)).cumsum(1) - 2.5
        )
        splines = self.weight(f"{name}.spline_weight", width, width, 8, scale=1)
        splines = splines * self.weight(f"{name}.spline_scaler", width, width)[..., None]
        y = torch.einsum(
            "oi,nihw->nohw", self.weight(f"{name}.base_weight", width, width), F.silu(x)
        )
        for i, k in np.ndindex(width, 8):
            bump = BSpline.basis_element(grid[i, k : k + 5], extrapolate=False)(x[0, i])
            y += splines[:, i, k, None, None] * torch.tensor(np.nan_to_num(bump))
        return y

    def block(self, x, name, after):
        y, width = self.norm(x, f"{name}.0.norm2"), x.shape[1]
        for n in "123":
            y, depthwise = self.kan(y, f"{name}.0.layer.fc{n}"), f"{name}.0.layer.dwconv_{n}"
            y = self.conv(y, f"{depthwise}.dwconv", width, groups=width)
            y = self.bn_relu(y, f"{depthwise}.bn")
        return self.norm(x + y, after)

    def embed(self, x, name, width):
        return self.norm(self.conv(x, f"{name}.proj", width, stride=2), f"{name}.norm")

    def rise(self, x, stage, width):
        x = self.pair(x, f"decoder{stage}", x.shape[1], width)
        return F.interpolate(x, scale_factor=2, mode="bilinear")

    def __call__(self, image):
        x, skips = torch.tensor(image.transpose(2, 0, 1)[None], dtype=torch.float32), []
        for stage, width in enumerate((4, 8, 32), 1):
            skips.append(x := F.max_pool2d(self.pair(x, f"encoder{stage}", width, width), 2))
        deep = self.block(self.embed(x, "patch_embed3", 20), "block1", "norm3")
        x = self.block(self.embed(deep, "patch_embed4", 24), "block2", "norm4")
        x = self.block(self.rise(x, 1, 20) + deep, "dblock1", "dnorm3")
        x = self.block(self.rise(x, 2, 32) + skips[2], "dblock2", "dnorm4")
        x = self.rise(self.rise(x, 3, 8) + skips[1], 4, 4) + skips[0]
        x = self.conv(self.rise(x, 5, 4), "final", self.outputs, kernel=1)
        middle = x.flatten(2).median(2).values[0]
        self.state["final.bias"] -= middle
        return (x[0] - middle[:, None, None]).numpy()


def imported_masks(cli, rgb, *options):
    assert cli("import", "m.pth", "--out", "m.safetensors", "--size", "128", *options).status == 0
    models = (
        kanedge.load("m.safetensors"),
        kanedge.load(kanedge.export("m.safetensors"), brief=True),
    )
    return [model.predict(rgb).network_mask for model in models]


def test_default_is_the_authors_preprocessing_and_a_sigmoid(cli):
    rgb, network = leaf_photo()[0], Published(outputs=1)
    bgr = cv2.resize(rgb[..., ::-1], (128, 128))
    logits = network((bgr / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225) / 255)
    torch.save(network.state, "m.pth")
    for mask in imported_masks(cli, rgb):
        assert np.mean(mask == (logits[0] > 0)) > 0.998


def test_own_statistics_and_a_background_output_give_an_argmax(cli):
    rgb, network = leaf_photo((128, 128))[0], Published(outputs=3)
    logits = network((rgb / 255 - (0.3, 0.5, 0.4)) / (0.2, 0.3, 0.1))
    torch.save({"state_dict": {f"module.{k}": v for k, v in network.state.items()}}, "m.pth")
    options = "--classes", "background,leaf,lesion", "--mean", ".3,.5,.4", "--std", ".2,.3,.1"
    for mask in imported_masks(cli, rgb, *options):
        assert np.mean(mask == logits.argmax(0)) > 0.998


class Code:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_a_lightning_checkpoint_gives_the_same_weights(cli):
    network = Published(outputs=1)
    network(leaf_photo((64, 64))[0])
    inside = {f"model.{key}": value for key, value in network.state.items()}
    averaged = {f"ema.{key}": 0 * value for key, value in network.state.items()}
    state = averaged | inside | {"loss.pos_weight": torch.ones(1)}
    torch.save({"epoch": 3, "state_dict": state, "hyper_parameters": {"lr": 0.1}}, "lit.ckpt")
    torch.save(network.state, "plain.pth")
    for name in ("lit.ckpt", "plain.pth"):
        assert cli("import", name, "--out", f"{name}.safetensors").status == 0
    assert Path("lit.ckpt.safetensors").read_bytes() == Path("plain.pth.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: {"fc.weight": torch.ones(3)}, "not a U-KAN checkpoint: it lacks"),
        (lambda state: state | {"extra": Code()}, "pickled code"),
        (
            lambda state: state | {"norm3.bias": torch.full((20,), torch.nan)},
            "norm3.bias holds NaN",
        ),
        (lambda state: state | {"attention.weight": torch.ones(1)}, "also has attention.weight"),
        (lambda state: state | {"norm3.bias": torch.ones(3)}, "size mismatch"),
        (lambda state: state | {"block2.0.layer.fc2.grid": torch.ones(24, 12)}, "do not rise"),
        (lambda state: [1, 2], "not a state dict"),
    ],
)
def test_a_wrong_checkpoint_is_refused_by_name(cli, change, message):
    network = Published(outputs=1)
    network(leaf_photo((64, 64))[0])
    torch.save(change(network.state), "m.pth")
    outcome = cli("import", "m.pth", "--out", "m.safetensors")
    assert outcome.status == 2 and "m.pth" in outcome.err and message in outcome.err
    assert [path.name for path in Path().iterdir()] == ["m.pth"]
