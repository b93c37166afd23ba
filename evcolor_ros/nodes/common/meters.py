"""Rates and latencies over the time since they were last read."""

import time
from collections import defaultdict


class Meter:
    def __init__(self, *always: str) -> None:
        """The rates named here are reported even when they are zero."""
        self._always, self._since = always, time.monotonic()
        self._counts: defaultdict[str, float] = defaultdict(float)
        self._latencies: list[float] = []

    def count(self, name: str, amount: float = 1) -> None:
        self._counts[name] += amount

    def note_latency(self, seconds: float) -> None:
        self._latencies.append(seconds)

    def read(self) -> dict[str, float]:
        counts, latencies, since = self._counts, self._latencies, self._since
        self._counts, self._latencies, self._since = defaultdict(float), [], time.monotonic()
        readings = {name: round(counts[name] / (self._since - since), 1) for name in (*self._always, *counts.copy())}
        return readings | ({"worst latency ms": round(1000 * max(latencies), 1)} if latencies else {})
