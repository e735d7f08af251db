"""Runs as parcels of bytes, so that a worker needs no file of ours; and the workers."""

import multiprocessing
import os
import signal
import tempfile
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field
from pathlib import Path

from ....defs.errors import LightpaceError, ToolError
from ....files.fabric_runs import MANIFEST
from ...feedback import Warn
from .run import run_scenario
from .scenario import load_scenario

CONNECT_SECONDS = 10
_ONE_AT_A_TIME = threading.Lock()  # Dask's workers have threads, and Matplotlib has global state

Files = dict[str, bytes]


@dataclass(frozen=True)
class Job:
    """``files`` hold a manifest and the inputs that it names."""

    name: str
    files: Files


@dataclass(frozen=True)
class Done:
    name: str
    files: Files = field(default_factory=dict)
    error: str = ""


def unpack(files: Files, folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def perform(job: Job) -> Done:
    with _ONE_AT_A_TIME, tempfile.TemporaryDirectory(prefix="lightpace-") as scratch:
        given, made = Path(scratch, "given"), Path(scratch, "made")
        unpack(job.files, given)
        try:
            run_scenario(load_scenario([given / MANIFEST]), made)
        except LightpaceError as error:
            return Done(job.name, error=str(error).replace(f"{given}{os.sep}", ""))
        files = (path for path in made.rglob("*") if path.is_file())
        return Done(job.name, {p.relative_to(made).as_posix(): p.read_bytes() for p in files})


def locally(jobs: Iterable[Job], processes: int) -> Iterator[Done]:
    """Results as they come."""
    if processes == 1:
        yield from map(perform, jobs)
        return
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _serve_parent)
    try:
        for future in as_completed(pool.submit(perform, job) for job in jobs):
            yield future.result()
    except BrokenProcessPool:
        raise ToolError(
            "a worker was killed, perhaps for lack of memory: run the sweep again with fewer --jobs"
        ) from None
    finally:
        for worker in set(multiprocessing.active_children()) - others:
            worker.terminate()  # an interrupted sweep does not wait for its long runs
        pool.shutdown(cancel_futures=True)


def _serve_parent() -> None:
    """Leave Ctrl-C to the parent, and end with it however it ends."""

    def outlive_no_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=outlive_no_parent, daemon=True).start()


def on_cluster(jobs: Iterable[Job], address: str, warn: Warn) -> Iterator[Done]:
    """Results as they come from the workers of a Dask scheduler, which need Lightpace."""
    try:
        import distributed
    except ImportError:
        raise ToolError("--scheduler needs Dask: install Lightpace's `cluster` extra") from None
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ToolError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        if not client.nthreads():
            warn(f"the scheduler at {address} has no workers yet; waiting for one")
        futures = (client.submit(perform, job, pure=False) for job in jobs)
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                yield future.result()  # pyright: ignore[reportAttributeAccessIssue]
            except Exception as error:
                raise ToolError(f"a worker of {address} failed: {error!r}") from None
