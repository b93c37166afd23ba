"""The entry point: picks the command, keeps its output off its inputs, and turns bad input into one line."""

import inspect
import io
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stderr
from dataclasses import fields, is_dataclass
from functools import partial, wraps
from os.path import isfile
from pathlib import Path
from typing import Any

import tyro

import evcolor_ros
from evcolor_ros.cli.convert import convert, simulate
from evcolor_ros.cli.doctor import doctor
from evcolor_ros.cli.evaluate import evaluate
from evcolor_ros.cli.export import export
from evcolor_ros.cli.flicker import calibrate, check, reconstruct
from evcolor_ros.cli.info import info
from evcolor_ros.cli.register import register
from evcolor_ros.cli.run import demo, run
from evcolor_ros.cli.synthesize import synthesize
from evcolor_ros.cli.train import train
from evcolor_ros.core.errors import InputError, exit_on_bad_input
from evcolor_ros.core.files.atomic import require_apart
from evcolor_ros.nodes.common.process_tuning import keep_freed_memory

Command = Callable[..., None]

COMMANDS: tuple[Command, ...] = (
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
FLICKER_COMMANDS: tuple[Command, ...] = (calibrate, check, reconstruct)

_INTERRUPTED = 130  # The exit status that shells give for Ctrl-C.


def main(arguments: Sequence[str] | None = None) -> None:
    # Both signals raise KeyboardInterrupt, so that the stack unwinds and no half-written output stays.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    keep_freed_memory()
    try:
        with exit_on_bad_input("evcolor"):
            call = _parse(list(sys.argv[1:] if arguments is None else arguments))
            _protect_inputs(call)
            call()
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)


def flicker() -> None:
    """Colour from a flickering light: `flicker calibrate`, `flicker check` and `flicker reconstruct`."""
    # This only lists the group in the help. `_parse` handles its commands.


def _parse(words: list[str]) -> "partial[None]":
    """The chosen command with its arguments, not yet run."""
    if words[:1] == ["flicker"]:
        return _choose(FLICKER_COMMANDS, words[1:], program="evcolor flicker", description=flicker.__doc__)
    return _choose((*COMMANDS, flicker), words, program="evcolor", description=evcolor_ros.__doc__)


def _choose(commands: Sequence[Command], words: list[str], program: str, description: str | None) -> "partial[None]":
    usage_error = io.StringIO()
    try:
        with redirect_stderr(usage_error):
            return tyro.extras.subcommand_cli_from_dict(
                {command.__name__: _deferred(command) for command in commands},
                prog=program,
                description=description,
                args=words,
                config=(tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff),
            )
    except SystemExit as stop:
        # When a settings dataclass refuses a value, tyro wraps the error twice and reports it under internal names.
        wrapper = stop.__context__
        if wrapper is not None and isinstance(wrapper.__context__, InputError):
            raise wrapper.__context__ from None
        sys.stderr.write(usage_error.getvalue())
        raise


def _deferred(command: Command) -> Callable[..., "partial[None]"]:
    """A function with the signature and help of `command`, which returns the call instead of making it."""

    @wraps(command)
    def bind(*values: Any, **named: Any) -> "partial[None]":
        return partial(command, *values, **named)

    return bind


def _protect_inputs(call: "partial[None]") -> None:
    """Every command calls its output `out`. Any other path among its arguments and settings is an input."""
    arguments = inspect.signature(call.func).bind(*call.args, **call.keywords).arguments
    out = arguments.pop("out", None)
    if out is not None:
        for source in _paths_in(tuple(arguments.values())):
            require_apart(source, out)


def _paths_in(value: object) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, str) and isfile(value):  # noqa: PTH113 (Path.is_file raises on a very long text)
        yield Path(value)  # Options such as --init and --pattern take either a name or a file.
    elif isinstance(value, tuple | list):
        for element in value:
            yield from _paths_in(element)
    elif is_dataclass(value):
        for setting in fields(value):
            yield from _paths_in(getattr(value, setting.name))
