"""Which array, field or column holds the events' time, x, y and polarity."""

from collections.abc import Mapping
from dataclasses import dataclass
from posixpath import basename, dirname
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.stream import MAX_SIDE

COLUMN_NAMES = {
    "t": ("t", "ts", "time", "times", "timestamp", "timestamps"),
    "x": ("x", "xs"),
    "y": ("y", "ys"),
    "p": ("p", "ps", "pol", "polarity", "polarities", "on"),
}
_TABLE_NAMES = ("event", "events", "evs", "dvs", "arr_0")
_ROWS_TO_INFER = 10_000  # So many first rows are looked at to tell the order of the columns.
_MIN_ROWS_TO_INFER = 10
_MAX_FALLING_SHARE = 0.01  # Of the steps in a time column: it may be slightly out of order, or be reset.


class Array(Protocol):
    """An array in a file, which is read by slices of rows."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, rows: Any) -> Any: ...


Source = tuple[Array, int | str | None]
"""An array, and the column or field of it that is meant, if it has several."""


@dataclass(frozen=True)
class EventColumns:
    sources: Mapping[str, Source]
    """For each of t, x, y and p."""

    def __len__(self) -> int:
        return self.sources["t"][0].shape[0]

    def read(self, rows: slice, names: str = "txyp") -> list[NDArray[Any]]:
        blocks: dict[int, NDArray[Any]] = {}
        columns = []
        for name in names:
            array, key = self.sources[name]
            if id(array) not in blocks:
                blocks[id(array)] = array[rows]
            block = blocks[id(array)]
            if key is None:
                columns.append(block.reshape(-1))
            else:
                columns.append(block[key] if isinstance(key, str) else block[:, key])
        return columns

    def time_at(self, index: int) -> Any:
        return self.read(slice(index, index + 1), "t")[0][0]


def find_event_groups(arrays: Mapping[str, Array]) -> list[str]:
    """The names of the tables, and of the groups of columns, that hold events."""
    tables = [name for name, array in arrays.items() if _is_table(name, array, is_alone=len(arrays) == 1)]
    groups = {dirname(name) for name in arrays}
    return tables + sorted(group for group in groups if _named_sources(arrays, group))


def event_columns(arrays: Mapping[str, Array], group: str, usual_order: str = "txyp") -> EventColumns:
    """`group` is one of `find_event_groups`. `usual_order` is for a plain table whose values leave it open."""
    if group not in arrays:
        sources = _named_sources(arrays, group)
        lengths = {array.shape[0] for array, _ in sources.values()}
        require(len(lengths) == 1, f"its event arrays differ in length: {sorted(lengths)}")
        return EventColumns(sources)

    table = arrays[group]
    if table.dtype.names:
        return EventColumns({column: (table, field) for column, field in _match_names(table.dtype.names).items()})
    require(table.shape[0], "there are no events in it")
    order = infer_column_order(table[:_ROWS_TO_INFER], [usual_order.index(column) for column in "txyp"])
    if order is None:
        raise InputError(f"the values in {group} do not show which of its columns are t, x, y and polarity")
    return EventColumns({column: (table, index) for column, index in zip("txyp", order, strict=True)})


def infer_column_order(rows: NDArray[Any], usual: list[int]) -> list[int] | None:
    """Where t, x, y and polarity are among some rows, or None if that is in doubt. x is taken to precede y."""
    columns = list(rows.T)
    polarities = [index for index, column in enumerate(columns) if is_polarity(column)]
    coordinates = [index for index, column in enumerate(columns) if _is_coordinate(column)]
    rising = [index for index, column in enumerate(columns) if index not in polarities and _is_rising(column)]
    is_short = len(rows) < _MIN_ROWS_TO_INFER

    counters = []  # Columns that only number the rows.
    if len(columns) > 4 and not is_short:
        counters = [index for index in rising if np.all(np.diff(columns[index]) == 1)]
        rising = [index for index in rising if index not in counters]

    # A coordinate rises too while a sensor is scanned, but it stays small and starts again.
    rising = [index for index in rising if index not in coordinates] or rising
    rising = [index for index in rising if np.all(columns[index][1:] >= columns[index][:-1])] or rising

    t, x, y, polarity = usual
    usual_fits = x in coordinates and y in coordinates and polarity in polarities
    if usual_fits and t not in counters and (t in rising or not rising or is_short):
        return usual
    if is_short or len(rising) != 1 or len(polarities) != 1:
        return None
    remaining = [index for index in coordinates if index not in (*rising, *polarities, *counters)]
    return [*rising, *remaining, *polarities] if len(remaining) == 2 else None


def is_polarity(column: NDArray[Any]) -> bool:
    """0 and 1, or -1 and 1. An unsigned column holds -1 as its largest value."""
    if column.dtype.kind == "u" and np.all((column == 1) | (column == np.iinfo(column.dtype).max)):
        return True
    return bool(np.all((column == 1) | (column == 0) | (column == -1)))


def _is_coordinate(column: NDArray[Any]) -> bool:
    return bool(np.all((column >= 0) & (column < MAX_SIDE)))


def _is_rising(column: NDArray[Any]) -> bool:
    falling_steps = np.count_nonzero(column[1:] < column[:-1])
    rising_steps = np.count_nonzero(column[1:] > column[:-1])
    return bool(rising_steps and falling_steps <= _MAX_FALLING_SHARE * rising_steps)


def _is_table(name: str, array: Array, is_alone: bool) -> bool:
    if array.dtype.names:
        return len(array.shape) == 1 and len(_match_names(array.dtype.names)) == 4
    has_columns = len(array.shape) == 2 and array.shape[1] in (4, 5) and array.dtype.kind in "iuf"
    return has_columns and (is_alone or basename(name).lower() in _TABLE_NAMES)


def _named_sources(arrays: Mapping[str, Array], group: str) -> dict[str, Source]:
    """The group's four columns, or nothing if it lacks one."""
    members = {_plain_name(name): array for name, array in arrays.items() if dirname(name) == group and array.shape}
    flat = {name: array for name, array in members.items() if array.shape[1:] in ((), (1,))}
    sources: dict[str, Source] = {column: (flat[name], None) for column, name in _match_names(tuple(flat)).items()}
    if "xy" in members and members["xy"].shape[1:] == (2,):
        sources["x"] = members["xy"], 0
        sources["y"] = members["xy"], 1
    return sources if len(sources) == 4 else {}


def _match_names(names: tuple[str, ...]) -> dict[str, str]:
    """The best name for each column that has one: `t` rather than `timestamps`, which may be the frames'."""
    by_lower_case = {name.lower(): name for name in names}
    matches = {}
    for column, known_names in COLUMN_NAMES.items():
        found = [by_lower_case[name] for name in known_names if name in by_lower_case]
        if found:
            matches[column] = found[0]
    return matches


def _plain_name(name: str) -> str:
    return basename(name).lower().removeprefix("events_").removeprefix("event_")
