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
from evcolor_ros.cli.doctor import doctor
from evcolor_ros.cli.evaluate import evaluate
from evcolor_ros.cli.export import export
from evcolor_ros.cli.flicker import calibrate, reconstruct
from evcolor_ros.cli.info import info
from evcolor_ros.cli.register import register
from evcolor_ros.cli.run import demo, run
from evcolor_ros.cli.synthesize import synthesize
from evcolor_ros.cli.train import train
from evcolor_ros.core.errors import InputError, exit_on_bad_input
from evcolor_ros.nodes.common.process_tuning import keep_freed_memory

COMMANDS: tuple[Callable[..., None], ...] = (
    info,
    synthesize,
    evaluate,
    run,
    demo,
    convert,
    register,
    simulate,
    train,
    export,
    doctor,
)
FLICKER_COMMANDS: tuple[Callable[..., None], ...] = (calibrate, reconstruct)


def main(arguments: Sequence[str] | None = None) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # Unwind, so that no half-written output stays.
        signal.signal(number, signal.default_int_handler)
    keep_freed_memory()
    try:
        with exit_on_bad_input("evcolor"):
            _parse(arguments)()
    except KeyboardInterrupt:
        sys.exit(130)


def _parse(arguments: Sequence[str] | None) -> Callable[[], None]:
    """The chosen command with its arguments. tyro would box our own refusal of a setting in its internal names."""

    def deferred(command: Callable[..., None]) -> Callable[..., Callable[[], None]]:
        return wraps(command)(lambda *values, **named: partial(command, *values, **named))

    def flicker() -> None:
        """Colour from a flickering light: `flicker calibrate` and `flicker reconstruct`."""

    words = list(sys.argv[1:] if arguments is None else arguments)
    group = words.pop(0) if words[:1] == [flicker.__name__] else ""
    try:
        with redirect_stderr(io.StringIO()) as complaint:
            return tyro.extras.subcommand_cli_from_dict(
                {
                    command.__name__: deferred(command)
                    for command in (FLICKER_COMMANDS if group else (*COMMANDS, flicker))
                },
                prog=f"evcolor {group}".strip(),
                description=flicker.__doc__ if group else evcolor_ros.__doc__,
                args=words,
                config=(tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff),
            )
    except SystemExit as stop:
        if isinstance(cause := stop.__context__ and stop.__context__.__context__, InputError):
            raise cause from None
        sys.stderr.write(complaint.getvalue())
        raise
