import os
import re
import subprocess
import sys
from pathlib import Path

import torch

from kanedge.models.checkpoint import load_checkpoint

WORKER = """
import sys, torch
from pathlib import Path
from kanedge.tasks.images.dataset import open_dataset
from kanedge.tasks.images.spec import spec_for
from kanedge.models.architecture import OptimizerConfig
from kanedge.training.loop import Schedule, Trainer
from kanedge.tasks.images.sources import dataset_source
from kanedge.training.distributed import joined
from dataclasses import replace

dataset = open_dataset(Path(sys.argv[1]))
spec = spec_for(dataset.classes, size=(32, 32))
with joined() as world:
    torch.manual_seed(world.rank)
    network = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3, 1, 1), torch.nn.Conv2d(8, 3, 1))
    source = replace(dataset_source(dataset, spec), pooled=False)
    schedule = Schedule(None, 4, OptimizerConfig(8 // world.size))
    trainer = Trainer(network, spec, [source], schedule, dict, world=world)
    trainer.fit(Path(f"{world.size}.{world.rank}.resume"), "run")
    torch.save(network.state_dict(), f"{world.size}.{world.rank}.pt")
"""
COMMAND = """
from kanedge.cli import main
from kanedge.training import job

job.with_checked_choices = lambda model, _: model  # Slow, and tested elsewhere.
main()
"""


def torchrun(*arguments):
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    command += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    command += ["--local-addr", "127.0.0.1", *map(str, arguments)]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=300)
    assert done.returncode == 0, done.stderr
    return done


def test_two_processes_learn_the_weights_that_one_learns(drawn):
    """With no BatchNorm and no pooled Dice, nothing depends on how a batch is shared out."""
    Path("worker.py").write_text(WORKER)
    torchrun("worker.py", drawn)
    subprocess.run([sys.executable, "worker.py", drawn], check=True)
    one, first, second = (torch.load(f"{name}.pt") for name in ("1.0", "2.0", "2.1"))
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    torch.testing.assert_close(first, one, atol=1e-4, rtol=0)
    assert not Path("2.1.resume").exists()


def test_the_command_trains_under_torchrun_and_writes_one_checkpoint(drawn):
    arguments = "--model ukan --option widths=16,16,16 --size 64 --batch-size 4 --epochs 12"
    Path("command.py").write_text(COMMAND)
    done = torchrun("command.py", "train", drawn, "--out", "m.safetensors", *arguments.split())
    losses = [float(loss) for loss in re.findall(r"loss ([\d.]+)", done.stderr)]
    assert done.stdout.count("Wrote") == 1 and losses[-1] < 0.9 * losses[0]
    assert load_checkpoint(Path("m.safetensors")).architecture == "ukan"
    assert sorted(path.name for path in Path().glob("m.*")) == ["m.curves.png", "m.safetensors"]
