"""The training loop: a budget of time or epochs, and a state that survives a kill."""

import math
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from torch import nn

from kanedge.arrays import Size
from kanedge.errors import CheckFailed, InputError
from kanedge.models.architecture import OptimizerConfig
from kanedge.models.checkpoint import read_tensors, write_tensors
from kanedge.models.forward import normalise
from kanedge.progress import console, say
from kanedge.runtime.spec import Spec
from kanedge.training.batches import Batch, Batches
from kanedge.training.distributed import DistributedContext, alone
from kanedge.training.loss import Segmenting
from kanedge.training.optimizer import Optimizer
from kanedge.training.sources import Source

_REPORTS = 12
_SAVE_SECONDS = 20


@dataclass(frozen=True)
class Schedule:
    minutes: float | None = None
    epochs: int | None = None
    optimizer_config: OptimizerConfig = field(default_factory=OptimizerConfig)
    """Its batch size is for each process."""
    seed: int = 0
    early_size: Size | None = None
    """A smaller, cheaper size for the first half of the budget."""

    def __post_init__(self) -> None:
        if (self.minutes is None) == (self.epochs is None):
            raise InputError("give --minutes or --epochs, not both")
        if (
            not 0 < (self.minutes or self.epochs or 0) < math.inf
            or not self.optimizer_config.learning_rate > 0
        ):
            raise InputError("the budget and the learning rate must be above 0")
        if self.optimizer_config.batch_size < 2 or not 0 <= self.seed < 2**32:
            raise InputError("the batch size must be at least 2, and the seed from 0 to 2**32")


@dataclass
class _Position:
    step: int = 0
    seconds: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)


class Trainer:
    """Fits `network` in place. `validate` scores it as it stands, by name of the score."""

    def __init__(
        self,
        network: nn.Module,
        spec: Spec,
        sources: list[Source],
        schedule: Schedule,
        validate: Callable[[], dict[str, float]],
        objective: nn.Module | None = None,
        world: DistributedContext | None = None,
    ) -> None:
        """`objective` is as a `TrainingTask` has it. By default, the network learns to segment."""
        self._world = world or alone()
        self._device = self._world.device
        layout = torch.channels_last if len(spec.size) == 2 else torch.channels_last_3d
        self._network, self._spec = network, spec
        self._schedule, self._validate = schedule, validate
        self._lay_out(layout).to(self._device)
        self._sources = sources
        self._loss = (objective or Segmenting(sources)).to(self._device)
        each_step = schedule.optimizer_config.batch_size * self._world.size
        self._epoch_steps = math.ceil(sum(s.count for s in sources if s.familiar) / each_step)
        self._optimizer = Optimizer(network, schedule.optimizer_config)
        self._at = _Position()

    def _lay_out(self, layout: torch.memory_format) -> nn.Module:
        for weight in self._network.parameters():
            if weight.dim() == len(self._spec.size) + 2:
                weight.data = weight.data.to(memory_format=layout)
        return self._network

    @property
    def _done(self) -> float:
        if self._schedule.epochs:
            return self._at.step / (self._schedule.epochs * self._epoch_steps)
        return self._at.seconds / (60 * (self._schedule.minutes or 0))

    def _batches(self) -> Iterator[Batch]:
        workers = min(8, (os.cpu_count() or 1) - 1) if self._device.type == "cuda" else 0
        schedule, full = self._schedule, self._spec.size
        for size, until in ((schedule.early_size or full, 0.5), (full, math.inf)):
            batches = Batches(
                self._sources,
                size,
                schedule.optimizer_config.batch_size,
                schedule.seed,
                self._world,
            )
            stream = batches.starting_at(self._at.step, workers)
            while self._done < until:
                yield next(stream)

    def _step(self, network: nn.Module, batch: Batch) -> float:
        pixels, labels, sources = (part.to(self._device) for part in batch)
        loss = self._loss(network, normalise(pixels, self._spec), labels, sources)
        if not loss.isfinite():
            raise CheckFailed("training diverged. Try a lower --learning-rate.")
        self._optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self._network.parameters(), 2.0, foreach=True)
        self._optimizer.advance(self._done)
        self._at.step += 1
        return float(loss.detach())

    def _report(self, loss: float) -> None:
        self._network.eval()
        scores = self._validate()
        self._network.train()
        epoch = self._at.step / self._epoch_steps
        self._at.history.append({"epoch": epoch, "loss": loss, **scores})
        shown = "".join(f", {name} {value:.3g}" for name, value in scores.items())
        say(f"{min(self._done, 1):4.0%}  epoch {epoch:.1f}: loss {loss:.3f}{shown}")

    def _save(self, path: Path, run: str) -> None:
        tensors = {f"network/{name}": value for name, value in self._network.state_dict().items()}
        for index, moments in self._optimizer.state_dict()["state"].items():
            tensors |= {f"{index}/{name}": value for name, value in moments.items()}
        write_tensors(path, tensors, {"run": run, "at": asdict(self._at)})

    def _resume(self, path: Path, content: bytes, run: str) -> None:
        with TemporaryDirectory() as folder:
            (copied := Path(folder, path.name)).write_bytes(content)
            tensors, header = read_tensors(path if self._world.leads else copied)
        if header.get("run") != run:
            raise InputError(
                f"{path} holds an unfinished run with other data or settings. "
                "Repeat that command to finish it, or delete the file to start again."
            )
        parts: dict[str, dict[str, torch.Tensor]] = {}
        for key, value in tensors.items():
            owner, name = key.split("/")
            parts.setdefault(owner, {})[name] = value
        self._network.load_state_dict(parts.pop("network"))
        moments = {int(index): values for index, values in parts.items()}
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": moments})
        self._at = _Position(**header["at"])
        say(f"Resuming at {min(self._done, 1):.0%} from {path}")

    def fit(self, state: Path, run: str) -> list[dict[str, float]]:
        """Train to the end of the budget, going on from `state` if it is this `run`'s."""
        world = self._world
        if world.leaders(run.encode()) != run.encode():
            raise InputError(f"process {world.rank} has other data or settings than process 0")
        if content := world.leaders(state.read_bytes() if world.leads and state.exists() else b""):
            self._resume(state, content, run)
        network = world.in_step(self._network.train())
        batches = self._batches()
        columns = TextColumn("training"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
        start = time.monotonic() - self._at.seconds
        saved, next_report, losses = -math.inf, 0.0, []
        with Progress(*columns, console=console, disable=not console.is_terminal) as bar:
            task = bar.add_task("", total=1)
            while self._done < 1:
                loss = self._step(network, next(batches))
                loss, now = world.sum(loss / world.size, (time.monotonic() - start) * world.leads)
                self._at.seconds = now
                if not world.leads:
                    continue
                losses.append(loss)
                due = self._done * _REPORTS >= len(self._at.history) + 1 and now >= next_report
                if due or self._done >= 1:
                    self._report(sum(losses) / len(losses))
                    losses.clear()
                    # Validation may take a tenth of the time, and no more.
                    next_report = now + 10 * (time.monotonic() - start - now)
                if now - saved >= _SAVE_SECONDS or self._done >= 1:
                    self._save(state, run)
                    saved = now
                bar.update(task, completed=self._done)
        self._lay_out(torch.contiguous_format).cpu().eval()
        return self._at.history
