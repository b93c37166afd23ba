from pathlib import Path

from evcolor_ros.core.errors import require
from evcolor_ros.flicker.settings import Equipment, FitConfig, Readout
from evcolor_ros.recordings.settings import ReaderConfig
from evcolor_ros.training.settings import TrainConfig


def train(
    recipe: TrainConfig,
    *,
    out: Path,
    pattern: str | None = None,
    reference: tuple[Path, ...] = (),
    device: str = "auto",
    resume: bool = False,
    overwrite: bool = False,
) -> None:
    """Train or fine-tune a network. It also runs under torchrun.

    Args:
        out: The file to write. Beside it go the loss curves, and a checkpoint until the run ends.
        pattern: For flicker-cnn: what the light played.
        reference: For flicker-cnn: a photo for each recording.
        device: auto, cpu or cuda.
        resume: Continue an interrupted run. Give the same settings again.
        overwrite: Replace an existing output or checkpoint.
    """
    from tqdm import tqdm

    if recipe.preset == "flicker-cnn":
        from evcolor_ros.cli.flicker import calibrate

        require(pattern, "Say what the light played, with --pattern.")
        fitting = FitConfig(
            "cnn", steps=recipe.rounds * recipe.passes * recipe.episodes // recipe.batch, seed=recipe.seed
        )
        unstated = Equipment(), Readout(), ReaderConfig()
        calibrate(
            recipe.recordings,
            fitting,
            *unstated,
            pattern=str(pattern),
            out=out,
            reference=reference,
            overwrite=overwrite,
        )
        return
    if recipe.preset == "flicker":
        from evcolor_ros.training.tasks.flicker import STAGES, train_flicker

        for _ in tqdm(
            train_flicker(recipe.videos, out, recipe.seed, overwrite, recipe.rounds / TrainConfig.rounds), total=STAGES
        ):
            pass
    else:
        from evcolor_ros.training import trainer

        with tqdm(total=None if recipe.minutes else recipe.rounds, unit="round") as bar:
            for done, psnr in trainer.train(recipe, out, device=device, resume=resume, overwrite=overwrite):
                bar.set_postfix_str(f"{psnr:.2f} dB", refresh=False)
                bar.update(done - bar.n)
    if out.exists():
        print(f"Wrote {out}")
