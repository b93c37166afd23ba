"""Where a batch's jobs run: in processes of this machine, or on a Dask cluster."""

import multiprocessing
import os
import queue
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import Any

from evcolor_ros.core.errors import InputError
from evcolor_ros.nodes.common.process_tuning import keep_freed_memory


@contextmanager
def cluster_workers(address: str) -> Iterator[Executor]:
    from distributed import Client

    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}.") from error
    with client:
        yield client.get_executor(pure=False)


@contextmanager
def local_workers(jobs: int, tasks: int) -> Iterator[Executor]:
    """`jobs` processes, or with 0 one for each core, but no more than there are `tasks`."""
    cores = len(os.sched_getaffinity(0))
    count = max(min(jobs or cores, tasks), 1)
    workers = _IsolatedProcesses(count, threads=max(cores // count, 1))
    try:
        yield workers
    except KeyboardInterrupt:
        workers.shutdown(wait=False, cancel_futures=True)
        for child in multiprocessing.active_children():
            child.terminate()
        raise
    finally:
        workers.shutdown(cancel_futures=True)


class _IsolatedProcesses(ThreadPoolExecutor):
    """Threads that each hand their job to a pool of one process.

    In a shared process pool, a recording that crashed its process would fail all the others too.
    """

    def __init__(self, count: int, threads: int) -> None:
        super().__init__(count)
        self._threads_each = threads
        self._free: queue.SimpleQueue[Executor] = queue.SimpleQueue()
        for _ in range(count):
            self._free.put(self._new_process())

    def submit(self, job: Callable[..., Any], /, *arguments: Any) -> Future[Any]:  # type: ignore[override]
        return super().submit(self._run, job, *arguments)

    def _run(self, job: Callable[..., Any], *arguments: Any) -> Any:
        process = self._free.get()
        try:
            return process.submit(job, *arguments).result()
        except BrokenProcessPool as error:
            process = self._new_process()
            raise InputError("its process crashed or was killed, perhaps for lack of memory.") from error
        finally:
            self._free.put(process)

    def _new_process(self) -> Executor:
        context = multiprocessing.get_context("spawn")
        return ProcessPoolExecutor(1, context, initializer=_set_up_process, initargs=(self._threads_each,))


def _set_up_process(threads: int) -> None:
    keep_freed_memory()
    os.environ |= {"OMP_NUM_THREADS": str(threads), "TQDM_DISABLE": "1"}
