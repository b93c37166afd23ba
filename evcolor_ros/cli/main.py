"""The entry point: picks the command, and turns bad input into one line."""

import signal
import sys
from collections.abc import Callable, Sequence

import tyro

import evcolor_ros
from evcolor_ros.cli.convert import convert, simulate
from evcolor_ros.cli.info import info
from evcolor_ros.cli.register import register
from evcolor_ros.cli.run import demo, run
from evcolor_ros.cli.synthesize import synthesize
from evcolor_ros.cli.train import train
from evcolor_ros.core.errors import InputError

COMMANDS: tuple[Callable[..., None], ...] = (info, synthesize, run, demo, convert, register, simulate, train)


def main(arguments: Sequence[str] | None = None) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # Unwind, so that no half-written output stays.
        signal.signal(number, signal.default_int_handler)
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
