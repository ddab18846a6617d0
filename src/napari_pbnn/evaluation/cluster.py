"""Doing one job for each case: here in turn, or on a Dask cluster."""

import logging
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from napari_pbnn.errors import PbnnError, is_out_of_memory
from napari_pbnn.progress import relay, silent, to_the_end
from napari_pbnn.runs.cache import SetupError
from napari_pbnn.runs.inputs import Member, Skipped
from napari_pbnn.torch_loading import why_torch_failed

M = TypeVar("M", bound=Member)
T = TypeVar("T")

Report = Callable[[float], None]
"""Takes the share of one case's work that is done."""

Progress = Callable[[float, str], None]
"""Takes the share of the whole cohort's work that is done, and a few words on it."""

CONNECT_TIMEOUT_S = 15.0
WORKER_TIMEOUT_S = 300.0  # A batch queue can take minutes to start the first.


def reported(steps: Generator[float, None, T], report: Report) -> T:
    """Do all the work, telling `report` of each step, and give what it returns."""
    return to_the_end(relay(steps, report))


@contextmanager
def connect(address: str | None) -> Iterator[Any]:
    """Yield a client of the Dask scheduler at `address`, or None where there is no address."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise PbnnError("--cluster needs Dask: pip install distributed.") from error
    if not address.strip():  # Dask would take that as a call to find or start one.
        raise PbnnError("--cluster needs a scheduler's address, such as tcp://127.0.0.1:8786.")
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # It logs tracebacks.
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise PbnnError(
            f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`, "
            "or leave out --cluster."
        ) from error
    try:
        try:
            client.wait_for_workers(1, timeout=WORKER_TIMEOUT_S)
        except TimeoutError as error:
            raise PbnnError(
                f"The cluster at {address} has no workers. Start some with `dask worker`."
            ) from error
        yield client
    finally:
        client.close()


def each_case(
    job: Callable[[M, Report], T],
    members: Sequence[M],
    client: Any = None,
    progress: Progress = silent,
) -> Iterator[T | Skipped]:
    """Yield each case's outcome as it ends. No failure but a `SetupError` stops the other cases.

    Only `job` and a `Member` go to a worker, which reads and writes the files itself.
    """
    total = len(members)
    if client is not None:
        progress(0, f"0 of {total} cases")
        for count, outcome in enumerate(_on_cluster(job, members, client), 1):
            progress(count / total, f"{count} of {total} cases")
            yield outcome
        return

    def report(index: int, done: float) -> None:
        progress((index + done) / total, f"{members[index].name} ({index + 1} of {total})")

    for index, member in enumerate(members):
        report(index, 0)
        yield _guarded(job, member, partial(report, index))


def _guarded(job: Callable[[M, Report], T], member: M, report: Report) -> T | Skipped:
    try:
        return job(member, report)
    except SetupError:
        raise
    except PbnnError as error:
        return Skipped(member.name, str(error))
    except Exception as error:  # Hours of other cases must not be lost to one.
        cause = "Out of memory" if is_out_of_memory(error) else type(error).__name__
        return Skipped(member.name, why_torch_failed(error) or f"{cause}: {error}")


def _on_cluster(
    job: Callable[[M, Report], T], members: Sequence[M], client: Any
) -> Iterator[T | Skipped]:
    from distributed import KilledWorker, as_completed

    waiting = iter(members)
    names: dict[str, str] = {}
    running = as_completed(loop=client.loop)

    def top_up() -> None:
        # Few at a time, so that memory stays flat and workers that join late are fed.
        room = 2 * max(sum(client.nthreads().values()), 1) - len(names)
        for member in islice(waiting, max(room, 0)):
            # Bound into one callable, since Dask takes dataclasses among arguments apart.
            future = client.submit(partial(_guarded, job, member, silent), pure=False)
            names[future.key] = member.name
            running.add(future)

    try:
        top_up()
        for future in running:
            name = names.pop(future.key)
            try:
                outcome = future.result()
            except KilledWorker:
                outcome = Skipped(name, "Its worker died, probably for lack of memory.")
            future.release()
            yield outcome
            top_up()
    except SetupError:
        raise
    except (CancelledError, Exception) as error:  # `_guarded` raises no other.
        raise PbnnError(
            f"The cluster failed ({type(error).__name__}: {error}). Every worker needs this "
            "version of napari-pbnn and the same files. Finished cases are kept."
        ) from error
