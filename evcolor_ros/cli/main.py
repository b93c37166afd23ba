"""The entry point: picks the command, and turns bad input into one line."""

import io
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr
from functools import partial, wraps

import tyro

import evcolor_ros
from evcolor_ros.cli.convert import convert, simulate
from evcolor_ros.cli.info import info
from evcolor_ros.cli.register import register
from evcolor_ros.cli.run import demo, run
from evcolor_ros.cli.synthesize import synthesize
from evcolor_ros.cli.train import train
from evcolor_ros.core.errors import InputError, exit_on_bad_input

COMMANDS: tuple[Callable[..., None], ...] = (info, synthesize, run, demo, convert, register, simulate, train)


def main(arguments: Sequence[str] | None = None) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # Unwind, so that no half-written output stays.
        signal.signal(number, signal.default_int_handler)
    try:
        with exit_on_bad_input("evcolor"):
            _parse(arguments)()
    except KeyboardInterrupt:
        sys.exit(130)


def _parse(arguments: Sequence[str] | None) -> Callable[[], None]:
    """The chosen command with its arguments. tyro would box our own refusal of a setting in its internal names."""

    def deferred(command: Callable[..., None]) -> Callable[..., Callable[[], None]]:
        return wraps(command)(lambda *values, **named: partial(command, *values, **named))

    try:
        with redirect_stderr(io.StringIO()) as complaint:
            return tyro.extras.subcommand_cli_from_dict(
                {command.__name__: deferred(command) for command in COMMANDS},
                prog="evcolor",
                description=evcolor_ros.__doc__,
                args=arguments,
                config=(tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff),
            )
    except SystemExit as stop:
        if isinstance(cause := stop.__context__ and stop.__context__.__context__, InputError):
            raise cause from None
        sys.stderr.write(complaint.getvalue())
        raise
