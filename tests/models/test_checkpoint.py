import pytest
import torch

from kanedge import InputError, shipped
from kanedge.models import registry
from kanedge.models.checkpoint import load_checkpoint, read_tensors, write_tensors
from kanedge.tasks.images.spec import spec_for
from tests.samples import CLASSES

LEAF = shipped.locate("leaf", want_checkpoint=True)


def test_leaf_holds_at_most_half_a_million_numbers():
    assert sum(tensor.numel() for tensor in read_tensors(LEAF)[0].values()) <= 500_000


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda tensors, header: header.update(format=99), "newer kanedge"),
        (lambda tensors, header: tensors["head.0.bias"].fill_(torch.nan), "head.0.bias holds NaN"),
        (lambda tensors, header: tensors.pop("head.0.bias"), "do not fit upkan"),
        (lambda tensors, header: header.update(architecture="resnet"), "Choose from: upkan"),
    ],
)
def test_a_spoiled_checkpoint_is_refused_by_cause(tmp_path, spoil, message):
    tensors, header = read_tensors(LEAF)
    spoil(tensors, header)
    write_tensors(tmp_path / "m.safetensors", tensors, header)
    with pytest.raises(InputError, match=message):
        load_checkpoint(tmp_path / "m.safetensors")


def test_a_truncated_checkpoint_is_refused(tmp_path):
    (tmp_path / "m.safetensors").write_bytes(LEAF.read_bytes()[:-100])
    with pytest.raises(InputError, match="damaged"):
        load_checkpoint(tmp_path / "m.safetensors")


def test_sizes_and_options_are_checked():
    with pytest.raises(InputError, match="multiples of 64, not 100x64"):
        registry.build("upkan", spec_for(CLASSES, size=(100, 64)), {})
    with pytest.raises(InputError, match="no option depth"):
        registry.build("upkan", spec_for(CLASSES), {"depth": 3})
