"""The training loop: rounds of making examples and learning, each a function of the seed and the one before."""

import csv
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from evcolor_ros.core.errors import require
from evcolor_ros.core.files.atomic import atomic_output, require_free
from evcolor_ros.synthesis.models.weights import save_network
from evcolor_ros.training.checkpoint import History, load_checkpoint, save_checkpoint
from evcolor_ros.training.distributed import ProcessGroup, join_team
from evcolor_ros.training.settings import TrainConfig
from evcolor_ros.training.tasks.base import Batch, Task
from evcolor_ros.training.tasks.synthesis import DefaultCourse


def train(
    recipe: TrainConfig, out: Path, *, device: str = "auto", resume: bool = False, overwrite: bool = False
) -> Iterator[tuple[int, float]]:
    """Yield the number of each finished round and its mean PSNR. After the last, `out` holds the weights.

    Under `torchrun`, the first process alone yields and writes.
    """
    checkpoint, curves = (out.with_name(f"{out.name}.{suffix}") for suffix in ("checkpoint", "curves.csv"))
    require_free(out, overwrite)
    require(
        resume or overwrite or not checkpoint.exists(),
        f"{checkpoint} holds an unfinished run. Continue it with --resume, or start again with --overwrite.",
    )
    require_free(curves, overwrite or resume)
    with join_team(device) as team:
        require(recipe.batch % team.size == 0, f"A batch of {recipe.batch} cannot be shared by {team.size} processes.")
        course = _course(recipe, team)
        history = load_checkpoint(checkpoint, course) if resume else History()
        while _progress(recipe, history.rounds_done, history.seconds) < 1:
            psnr = _run_round(course, history)
            history.curves.append(
                {
                    "round": history.rounds_done,
                    "seconds": history.seconds,
                    "training_psnr": psnr,
                    "validation_psnr": course.validate(),
                }
            )
            if team.rank == 0:
                save_checkpoint(checkpoint, course, history)
                _write_curves(curves, history)
                yield history.rounds_done, psnr
        if team.rank == 0:
            save_network(course.network, out, recipe.describe(), overwrite)
            checkpoint.unlink()


def _course(recipe: TrainConfig, team: ProcessGroup) -> Task:
    torch.manual_seed(recipe.seed)
    if recipe.preset == "paper":
        from evcolor_ros.training.tasks.pini import PaperCourse  # It alone needs torchmetrics.

        return PaperCourse(recipe, team)
    return DefaultCourse(recipe, team)


def _progress(recipe: TrainConfig, rounds: float, seconds: float) -> float:
    return seconds / (60 * recipe.minutes) if recipe.minutes else rounds / recipe.rounds


def _run_round(course: Task, history: History) -> float:
    recipe, team, start = course.recipe, course.team, time.monotonic() - history.seconds
    random = np.random.default_rng([recipe.seed, history.rounds_done])
    examples = _examples(course, random)
    batches = recipe.episodes // recipe.batch
    order = [random.permutation(recipe.episodes)[: batches * recipe.batch] for _ in range(recipe.passes)]
    steps = torch.from_numpy(np.concatenate(order)).to(team.device).view(-1, recipe.batch)
    scores = []
    for step, chosen in enumerate(steps[:, team.rank :: team.size]):
        history.seconds = team.share(time.monotonic() - start, 0) if recipe.minutes else time.monotonic() - start
        progress = _progress(recipe, history.rounds_done + step / len(steps), history.seconds)
        scores.append(course.learn([field[chosen] for field in examples], min(progress, 1), random))
        if progress >= 1:
            break
    history.rounds_done += 1
    psnr = team.mean(torch.stack(scores).mean())
    require(psnr.isfinite(), "Training diverged. Try another --seed.")
    return psnr.item()


def _examples(course: Task, random: np.random.Generator) -> Batch:
    """The processes take turns to make lots, so the examples are the same however many there are."""
    team, wanted = course.team, course.recipe.episodes
    at_once = 1024 if team.device.type == "cuda" else 16
    orders = [(min(at_once, wanted - done), int(random.integers(2**62))) for done in range(0, wanted, at_once)]
    made = [course.examples(*order) if i % team.size == team.rank else None for i, order in enumerate(orders)]
    lots = [team.share(lot, i % team.size) for i, lot in enumerate(made)]
    return [torch.cat([field.to(team.device) for field in fields]) for fields in zip(*lots, strict=True)]


def _write_curves(path: Path, history: History) -> None:
    with atomic_output(path, overwrite=True) as draft, draft.open("w", newline="") as file:
        writer = csv.DictWriter(file, history.curves[0])
        writer.writeheader()
        writer.writerows({name: value and round(value, 3) for name, value in row.items()} for row in history.curves)
