"""`evcolor train`"""

from pathlib import Path

from evcolor_ros.core.errors import require
from evcolor_ros.flicker.settings import Equipment, FitConfig, Readout
from evcolor_ros.recordings.settings import ReaderConfig
from evcolor_ros.training.settings import TrainConfig


def train(
    config: TrainConfig,
    reading: ReaderConfig,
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
    if config.preset == "flicker-cnn":
        _train_flicker_cnn(config, reading, out, pattern, reference, overwrite)
    elif config.preset == "flicker":
        _train_flicker(config, out, overwrite)
    elif config.preset == "restoration":
        _train_restoration(config, out, resume, overwrite)
    else:
        _train_synthesis(config, reading, out, device, resume, overwrite)


def _train_synthesis(
    config: TrainConfig, reading: ReaderConfig, out: Path, device: str, resume: bool, overwrite: bool
) -> None:
    from tqdm import tqdm

    from evcolor_ros.training import trainer

    history = None
    with tqdm(total=None if config.minutes else config.rounds, unit="round") as bar:
        for history in trainer.train(config, out, reading=reading, device=device, resume=resume, overwrite=overwrite):
            bar.set_postfix_str(f"{history.curves[-1]['training_psnr']:.2f} dB", refresh=False)
            bar.update(history.rounds_done - bar.n)
    if history and history.final_psnr is not None:
        _print_validation(history.initial_psnr, history.final_psnr)
    if out.exists():  # Under torchrun, the other processes may finish before it does.
        print(f"Wrote {out}")


def _print_validation(before: float | None, after: float) -> None:
    if before is None:
        print(f"PSNR on the held-out frames: {after:.2f} dB")
        return
    print(f"PSNR on the held-out frames: {before:.2f} dB before, {after:.2f} dB after")
    if after <= before:
        print("Fine-tuning did not help. Keep the weights you started from, or give it more recordings.")


def _train_restoration(config: TrainConfig, out: Path, resume: bool, overwrite: bool) -> None:
    from tqdm import tqdm

    from evcolor_ros.training.tasks.restoration import ROUNDS, train_restoration

    effort = config.rounds / TrainConfig.rounds
    rounds = train_restoration(config.videos, out, config.seed, resume=resume, overwrite=overwrite, effort=effort)
    for _ in tqdm(rounds, total=ROUNDS):
        pass
    print(f"Wrote {out}")


def _train_flicker(config: TrainConfig, out: Path, overwrite: bool) -> None:
    from tqdm import tqdm

    from evcolor_ros.training.tasks.flicker import STAGES, train_flicker

    effort = config.rounds / TrainConfig.rounds
    for _ in tqdm(train_flicker(config.videos, out, config.seed, overwrite, effort), total=STAGES):
        pass
    print(f"Wrote {out}")


def _train_flicker_cnn(
    config: TrainConfig,
    reading: ReaderConfig,
    out: Path,
    pattern: str | None,
    reference: tuple[Path, ...],
    overwrite: bool,
) -> None:
    from evcolor_ros.cli.flicker import calibrate

    require(pattern, "Say what the light played, with --pattern.")
    steps = config.rounds * config.passes * config.episodes // config.batch
    calibrate(
        config.recordings,
        FitConfig("cnn", steps=steps, seed=config.seed),
        Equipment(),
        Readout(),
        reading,
        pattern=str(pattern),
        out=out,
        reference=reference,
        overwrite=overwrite,
    )
