"""Run independent jobs in this process, in local processes, or on a Dask cluster."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

from xdeval.errors import InputError, require_extra

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")

CONNECT_SECONDS = 10


def run_jobs(
    function: Callable[[Job], Outcome],
    jobs: Iterable[Job],
    *,
    workers: int = 1,
    cluster: str | None = None,
) -> Iterator[tuple[Job, Outcome | Exception]]:
    """Each job with its result, or the exception that it raised, as they finish.

    Dask runs a job again if its worker dies, so `function` must be safe to repeat.
    """
    if workers < 1:
        raise InputError(f"`workers=` must be 1 or more, not {workers}")
    if cluster is None and workers == 1:
        for job in jobs:
            yield job, _attempt(function, job)
        return
    with _on_cluster(cluster) if cluster else _in_processes(workers) as executor:
        futures = {executor.submit(function, job): job for job in jobs}
        for future in as_completed(futures):
            yield futures[future], _attempt(lambda done: done.result(), future)


def read_ahead(items: Iterator[Job]) -> Iterator[Job]:
    """The same items. Each is made on another thread while the one before it is in use."""
    with ThreadPoolExecutor(1) as thread:
        ahead = thread.submit(list, islice(items, 1))
        while found := ahead.result():
            ahead = thread.submit(list, islice(items, 1))
            yield found[0]


def _attempt(function: Callable[[Job], Outcome], job: Job) -> Outcome | Exception:
    try:
        return function(job)
    except Exception as error:
        return error


@contextmanager
def _in_processes(workers: int) -> Iterator[Executor]:
    threads = max((os.cpu_count() or 1) // workers, 1)
    spawn = multiprocessing.get_context("spawn")  # Forking breaks PyTorch's threads and CUDA.
    executor = ProcessPoolExecutor(workers, spawn, _start_worker, (threads,))
    try:
        yield executor
    except BaseException:
        executor.shutdown(wait=False, cancel_futures=True)
        raise
    executor.shutdown()


def _start_worker(threads: int) -> None:
    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    os.environ.setdefault("OMP_NUM_THREADS", str(threads))
    threading.Thread(target=end_with_parent, daemon=True).start()


@contextmanager
def _on_cluster(address: str) -> Iterator[Executor]:
    require_extra("distributed", extra="cluster", purpose="`cluster=`")
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(
            f"no Dask scheduler answers at {address}; start one with `dask scheduler`, "
            "and give the address that it prints"
        ) from None
    with client:
        yield client.get_executor(pure=False)
