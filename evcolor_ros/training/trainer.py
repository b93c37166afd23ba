"""The training loop. Each round makes examples, learns from them, validates and saves a checkpoint.

A round depends only on the seed and on the round before, so an interrupted run resumes to the same weights.
"""

import csv
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator

from evcolor_ros.core.errors import require
from evcolor_ros.core.files.atomic import atomic_output, require_apart, require_free
from evcolor_ros.recordings.settings import ReaderConfig
from evcolor_ros.synthesis.models.weights import save_network
from evcolor_ros.training.checkpoint import TrainingHistory, load_checkpoint, save_checkpoint
from evcolor_ros.training.data.batch import Batch, concatenate
from evcolor_ros.training.distributed import ProcessGroup, process_group
from evcolor_ros.training.settings import TrainConfig
from evcolor_ros.training.tasks.base import Task
from evcolor_ros.training.tasks.synthesis import SynthesisTask

# Examples are made this many at a time: few enough for a CPU's cache, or enough to fill a GPU.
_CPU_CHUNK = 16
_GPU_CHUNK = 1024


def train(
    config: TrainConfig,
    out: Path,
    *,
    reading: ReaderConfig | None = None,
    device: str = "auto",
    resume: bool = False,
    overwrite: bool = False,
) -> Iterator[TrainingHistory]:
    """Yield the history after each round. Once that ends, `out` holds the weights, and the history their score.

    Under `torchrun`, the first process alone yields and writes.
    """
    checkpoint_path = out.with_name(f"{out.name}.checkpoint")
    curves_path = out.with_name(f"{out.name}.curves.csv")
    if config.init:
        require_apart(Path(config.init), checkpoint_path)
    require_free(out, overwrite)
    require(
        resume or overwrite or not checkpoint_path.exists(),
        f"{checkpoint_path} holds an unfinished run. Continue it with --resume, or start again with --overwrite.",
    )
    require_free(curves_path, overwrite or resume)
    with process_group(device) as group:
        require(
            config.batch % group.size == 0, f"A batch of {config.batch} cannot be shared by {group.size} processes."
        )
        task = _task(config, reading or ReaderConfig(), group)
        if resume:
            history = load_checkpoint(checkpoint_path, task)
        else:
            history = TrainingHistory(initial_psnr=task.validate() if config.init else None)

        while _progress(config, history.rounds_done, history.seconds) < 1 and not task.has_converged:
            training_psnr = _run_round(task, history)
            history.curves.append(
                {
                    "round": history.rounds_done,
                    "seconds": history.seconds,
                    "training_psnr": training_psnr,
                    "validation_psnr": task.end_round(),
                }
            )
            if group.rank == 0:
                save_checkpoint(checkpoint_path, task, history)
                _write_curves(curves_path, history)
                yield history
        history.final_psnr = task.result_psnr()
        if group.rank == 0:
            save_network(task.result(), out, config.describe(), overwrite)
            checkpoint_path.unlink()


def _task(config: TrainConfig, reading: ReaderConfig, group: ProcessGroup) -> Task:
    torch.manual_seed(config.seed)
    if config.preset == "paper":
        from evcolor_ros.training.tasks.pini import PiniTask  # It alone needs torchmetrics.

        return PiniTask(config, reading, group)
    return SynthesisTask(config, reading, group)


def _progress(config: TrainConfig, rounds: float, seconds: float) -> float:
    """From 0 at the start of the run to 1 at its end."""
    return seconds / (60 * config.minutes) if config.minutes else rounds / config.rounds


def _run_round(task: Task, history: TrainingHistory) -> float:
    """Returns the mean training PSNR."""
    config, group = task.config, task.group
    run_start = time.monotonic() - history.seconds
    random = np.random.default_rng([config.seed, history.rounds_done])
    examples = _make_examples(task, random)

    per_pass = config.episodes // config.batch * config.batch
    order = np.concatenate([random.permutation(config.episodes)[:per_pass] for _ in range(config.passes)])
    batches = torch.from_numpy(order).to(group.device).view(-1, config.batch)
    own_shares = batches[:, group.rank :: group.size]

    scores = []
    for step, chosen in enumerate(own_shares):
        history.seconds = time.monotonic() - run_start
        if config.minutes:  # The clock then sets the learning rate and the end, so all must go by the same one.
            history.seconds = group.broadcast(history.seconds, 0)
        progress = _progress(config, history.rounds_done + step / len(batches), history.seconds)
        scores.append(task.learn([field[chosen] for field in examples], min(progress, 1), random))
        if progress >= 1:
            break
    history.rounds_done += 1
    psnr = group.mean(torch.stack(scores).mean())
    require(psnr.isfinite(), "Training diverged. Try another --seed.")
    return psnr.item()


def _make_examples(task: Task, random: Generator) -> Batch:
    """The processes take turns to make chunks, so the examples are the same however many processes there are."""
    group, wanted = task.group, task.config.episodes
    chunk_size = _GPU_CHUNK if group.device.type == "cuda" else _CPU_CHUNK
    own_chunks = []
    for index, done in enumerate(range(0, wanted, chunk_size)):
        seed = int(random.integers(2**62))
        is_own_turn = index % group.size == group.rank
        own_chunks.append(task.examples(min(chunk_size, wanted - done), seed) if is_own_turn else None)
    chunks = [group.broadcast(chunk, index % group.size) for index, chunk in enumerate(own_chunks)]
    return concatenate(chunks, group.device)


def _write_curves(path: Path, history: TrainingHistory) -> None:
    with atomic_output(path, overwrite=True) as draft, draft.open("w", newline="") as file:
        writer = csv.DictWriter(file, history.curves[0])
        writer.writeheader()
        for row in history.curves:
            writer.writerow({name: None if value is None else round(value, 3) for name, value in row.items()})
