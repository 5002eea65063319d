"""Running a job for each of many items, on several cores."""

import gc
import multiprocessing
import pickle
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from threading import Lock
from typing import Any

import cloudpickle
from joblib import Parallel, cpu_count, delayed
from joblib.externals.loky import ProcessPoolExecutor
from joblib.parallel import LokyBackend, get_active_backend
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"
)
WORKER_IDLE_TIMEOUT_SECONDS = 300


def map_parallel[Item, Result](
    job: Callable[[Item], Result], items: Sequence[Item], workers: int, title: str
) -> list[Result]:
    """Return `job(item)` for every item, in order, with a progress bar if it takes a while.

    A backend chosen with `joblib.parallel_config`, such as Dask, runs the jobs in its own way.
    """
    if multiprocessing.current_process().daemon:  # A pool's worker may not start processes.
        workers = 1
    worker_count = workers or cpu_count()
    run_job = partial(_run_single_threaded, job)
    options: dict[str, Any] = {"n_jobs": workers or -1, "return_as": "generator"}
    with ExitStack() as stack:
        stack.enter_context(limit_threads())
        if worker_count > 1 and isinstance(get_active_backend()[0], LokyBackend):
            run_job = stack.enter_context(_share_with_executor(run_job, worker_count - 1))
            options["backend"] = "threading"
        results = Parallel(**options)(map(delayed(run_job), items))
        return list(tqdm(results, title, len(items), leave=False, delay=1, unit="run"))


@contextmanager
def _share_with_executor(run_job: Callable[[Any], Any], process_count: int) -> Iterator[Any]:
    """Yield a function that runs a job in this process if it is idle, and otherwise in a worker.

    With joblib's own backend, this process would be idle while the workers import the package.
    """
    executor = _get_executor(process_count)
    local_lock = Lock()
    # The executor would pickle in its own thread, while a job in this process may be filling a
    # cached attribute or resolving a lazy import.
    pickled_job = cloudpickle.dumps(run_job)

    def dispatch_job(item: Any) -> Any:
        if not local_lock.acquire(blocking=False):
            return executor.submit(_run_pickled_job, pickled_job, item).result()
        try:
            return run_job(item)
        finally:
            local_lock.release()

    try:
        yield dispatch_job
    except BaseException:
        _get_executor.cache_clear()
        executor.shutdown(wait=False, kill_workers=True)
        raise


@cache
def _get_executor(process_count: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(
        process_count,
        timeout=WORKER_IDLE_TIMEOUT_SECONDS,
        env=SINGLE_THREAD_ENVIRONMENT,
        initializer=_initialize_worker,
    )


def _run_pickled_job(pickled_job: bytes, item: Any) -> Any:
    return pickle.loads(pickled_job)(item)


def _initialize_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    gc.set_threshold(100_000)  # Imports make many objects, and little garbage.


def _run_single_threaded[Item, Result](job: Callable[[Item], Result], item: Item) -> Result:
    with limit_threads():
        return job(item)


def limit_threads() -> Any:
    """Return a context in which BLAS uses one thread, so sums do not depend on the core count."""
    return _get_threadpool_controller().limit(limits=1)


@cache
def _get_threadpool_controller() -> ThreadpoolController:
    return ThreadpoolController()
