"""The entry point: picks the command, and turns bad input into one line."""

import signal
import sys
from collections.abc import Callable, Sequence

import tyro

import evcolor_ros
from evcolor_ros.cli.train import train
from evcolor_ros.core.errors import InputError

COMMANDS: tuple[Callable[..., None], ...] = (train,)


def main(arguments: Sequence[str] | None = None) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Unwind, so that no half-written output stays.
    try:
        tyro.extras.subcommand_cli_from_dict(
            {command.__name__: command for command in COMMANDS},
            prog="evcolor",
            description=evcolor_ros.__doc__,
            args=arguments,
            config=(tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff),
        )
    except (InputError, OSError) as error:
        sys.exit(f"evcolor: {' '.join(str(error).split())}")
    except KeyboardInterrupt:
        sys.exit(130)
