"""Other people's networks: train each briefly, export it, and time it beside the baselines.

    python benchmarks/foreign.py --data DATA --weights FOLDER NAME... [--steps N] [--onnx]

DATA has the classes background, leaf and lesion. Each network's project must be on PYTHONPATH.
"""

import argparse
import json
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import torch
from harness import write_set
from harness.foreign_networks import BUILDERS, CLASSES, built
from torch.nn import functional as F

import kanedge
from kanedge.arrays import subsample
from kanedge.tasks.images.dataset import open_dataset

CROP, BATCH = 64, 8


def examples(data, side):
    dataset, size = open_dataset(data), (side, side)
    pairs = [dataset.read(example, size) for example in subsample(dataset.train, 200)]
    photos = np.stack([cv2.resize(p.rgb, size, interpolation=cv2.INTER_AREA) for p, _ in pairs])
    masks = np.stack([cv2.resize(m, size, interpolation=cv2.INTER_NEAREST) for _, m in pairs])
    return (torch.tensor(photos).permute(0, 3, 1, 2) - 128.0) / 63.75, torch.tensor(masks)


def train(network, photos, masks, steps):
    """On small crops. The normalisation's statistics then come from whole photos."""
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, steps)
    for _ in range(steps):
        corners = torch.randint(masks.shape[1] - CROP + 1, (BATCH, 2))
        cuts = [
            (int(i), ..., slice(y, y + CROP), slice(x, x + CROP))
            for i, (y, x) in zip(torch.randint(len(photos), (BATCH,)), corners, strict=True)
        ]
        crops, truth = (torch.stack([whole[cut] for cut in cuts]) for whole in (photos, masks))
        logits = network(crops)
        logits = logits[0] if isinstance(logits, tuple) else logits
        optimizer.zero_grad()
        F.cross_entropy(F.interpolate(logits, CROP, mode="bilinear"), truth.long()).backward()
        # ChebyKAN's acos has no gradient where its tanh has reached 1.
        if all(p.grad is None or p.grad.isfinite().all() for p in network.parameters()):
            optimizer.step()
        schedule.step()
    with torch.no_grad():
        torch.optim.swa_utils.update_bn(photos[:16].split(4), network)


def trained(name, data, folder, steps, side=256):
    network, path = built(name), folder / f"{name}.pt"
    if not path.exists():
        train(network, *examples(data, side), steps)
        torch.save(network.state_dict(), path)
    network.load_state_dict(torch.load(path))
    return network.eval()


def measure(name, given, scratch):
    side = CROP if given.quick else 256
    model = trained(name, given.data, given.weights or scratch, given.steps, side)
    if given.onnx:
        file = scratch / f"{name}.onnx"
        torch.onnx.export(model, (torch.zeros(1, 3, side, side),), file, dynamo=False)
        model = file
    settings = {"classes": CLASSES, "size": (side, side)}
    if given.quick:  # So short a training leaves too many pixels in doubt for the usual gate.
        settings |= {"max_dice_drop": 10, "max_severity_drift": 5}
    start = time.process_time()
    exported = kanedge.export(model, scratch / name, int8=True, data=given.data, **settings)
    figures = {f"{name}: export, s": time.process_time() - start}
    assert exported.report.columns or "kan" not in name
    if given.quick:
        return figures
    result = kanedge.benchmark(model, bundle=exported.folder, data=given.data)
    fastest = (next(r for r in result.routes if r.ours == side) for side in (True, False))
    figures |= {f"{name}: {route.name}, ms": route.median_ms for route in fastest}
    return figures | {f"{name}: speed-up": result.speedup}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["pykan"], help=", ".join(BUILDERS))
    parser.add_argument("--data", type=Path, help="by default, synthetic leaves")
    parser.add_argument("--weights", type=Path, help="a folder that keeps the trained weights")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--onnx", action="store_true", help="compile its ONNX file instead")
    parser.add_argument("--quick", action="store_true", help="only see that it exports")
    given, figures = parser.parse_args(), {}
    torch.set_num_threads(1)
    with TemporaryDirectory() as scratch:
        given.data = given.data or write_set(Path(scratch) / "leaves")
        given.steps = 6 if given.quick else given.steps
        for name in given.names:
            figures |= measure(name, given, Path(scratch))
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
