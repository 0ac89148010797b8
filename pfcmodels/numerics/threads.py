"""Independent tasks, in parallel if asked, with a progress bar once they run long."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, cached_property
from threading import Lock
from typing import Any, TypeVar

T = TypeVar("T")


class unlocked_property(cached_property[T]):
    """A cached property of objects that each belong to one thread.

    Python 3.11 holds one lock for all instances while it computes, so folds would take turns.
    """

    def __init__(self, function: Callable[[Any], T]) -> None:
        super().__init__(function)
        self.lock = nullcontext()


def run_tasks(
    function: Callable[[Any], T], tasks: Sequence[Any], n_jobs: int | None, label: str
) -> list[T]:
    """`function` of each task, in order. `n_jobs` is joblib's, and so is the back end."""
    from joblib import Parallel, delayed, effective_n_jobs

    results: Iterable[T] = map(function, tasks)
    if effective_n_jobs(n_jobs) > 1:
        from joblib.parallel import get_active_backend

        streams = get_active_backend()[0].supports_return_generator
        parallel = Parallel(n_jobs, return_as="generator" if streams else "list")
        results = parallel(delayed(function)(task) for task in tasks)
    return list(progress(label, results, len(tasks)))


def map_threads(
    function: Callable[[Any], T],
    tasks: Iterable[Any],
    n_jobs: int | None,
    size: int,
    count: int | None = None,
) -> list[T]:
    """For folds whose work releases the GIL. Like BLAS, it uses every core unless told otherwise.

    `size` counts the numbers in the data; small problems are not worth a thread. `count` is
    the number of tasks, for the progress bar.
    """
    asked, most = _threads(n_jobs)
    if size <= 20_000 and (asked or 1) == 1:
        with one_blas_thread():
            return list(map(function, tasks))
    # Each worker holds a copy of its training set.
    workers = min(most, max(200_000_000 // size, 1))
    remaining, turn, results = enumerate(tasks), Lock(), {}

    def work() -> None:
        while True:
            with turn:
                position, task = next(remaining, (None, None))
            if position is None:
                return
            results[position] = function(task)
            bar.update()

    with (
        one_blas_thread(),
        progress("folds", None, count) as bar,
        ThreadPoolExecutor(workers) as pool,
    ):
        helpers = [pool.submit(work) for _ in range(workers - 1)]
        try:
            work()
        finally:
            remaining = enumerate(())  # After an error or an interrupt, start nothing more.
        for helper in helpers:
            helper.result()
    return [results[position] for position in range(len(results))]


@contextmanager
def in_background(n_jobs: int | None) -> Iterator[Callable[..., Any]]:
    """Gives a function that queues a call for one more thread, if `n_jobs` allows one.

    The calls are only a head start: those that have not begun by the end are dropped.
    """
    pool = ThreadPoolExecutor(1)
    try:
        yield pool.submit if _threads(n_jobs)[1] > 1 else lambda *_: None
    finally:
        pool.shutdown(cancel_futures=True)


def _threads(n_jobs: int | None) -> tuple[int | None, int]:
    """What was asked for, here or of joblib; and how many threads that allows."""
    from joblib.parallel import get_active_backend

    backend, configured = get_active_backend()
    return n_jobs or configured, _effective(n_jobs or configured or -1, type(backend).__name__)


@cache
def _effective(n_jobs: int, backend: str) -> int:
    """Kept for each kind of back end, since joblib reads several files to count the cores."""
    from joblib import effective_n_jobs

    return int(effective_n_jobs(n_jobs))


def progress(label: str, items: Iterable[T] | None = None, total: int | None = None) -> Any:
    """The items, with a bar once they have taken three seconds."""
    from tqdm import tqdm

    # A program without a console has no stream. Otherwise TQDM_DISABLE decides.
    hidden = {} if sys.stderr else {"disable": True}
    return tqdm(items, label, total, delay=3, leave=False, **hidden)


class _OneBlasThread:
    """The limit is process-wide, so it is set by the first caller in and lifted by the last out."""

    def __init__(self) -> None:
        self._lock, self._holders = Lock(), 0

    @cached_property
    def _pools(self) -> list[Any]:
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController().select(user_api="blas").lib_controllers

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                # A pool that someone else holds at one thread is theirs to restore.
                self._before = [(pool, k) for pool in self._pools if (k := pool.num_threads) > 1]
                for pool, _ in self._before:
                    pool.set_num_threads(1)
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            for pool, threads in () if self._holders else self._before:
                pool.set_num_threads(threads)


_ONE_BLAS_THREAD = _OneBlasThread()


def one_blas_thread() -> _OneBlasThread:
    """A context in which BLAS rounds alike on every worker, and small products run faster."""
    return _ONE_BLAS_THREAD


def cores_for_folds(size: int) -> AbstractContextManager[None]:
    """BLAS threads spin after use, which takes cores from the folds of a short fit."""
    return one_blas_thread() if size < 5_000_000 else nullcontext()
