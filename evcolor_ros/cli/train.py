from pathlib import Path

from tqdm import tqdm

from evcolor_ros.training.settings import Recipe


def train(recipe: Recipe, *, out: Path, device: str = "auto", resume: bool = False, overwrite: bool = False) -> None:
    """Train the synthesis network on simulated cameras.

    Args:
        out: The weights file to write. A checkpoint lies beside it until the run ends.
        device: auto, cpu or cuda.
        resume: Continue an interrupted run. Give the same settings again.
        overwrite: Replace an existing output or checkpoint.
    """
    from evcolor_ros.training import trainer

    with tqdm(total=recipe.rounds, unit="round") as bar:
        for done, psnr in trainer.train(recipe, out, device=device, resume=resume, overwrite=overwrite):
            bar.set_postfix_str(f"{psnr:.2f} dB", refresh=False)
            bar.update(done - bar.n)
    print(f"Wrote {out}")
