"""A thread pool whose size follows `n_jobs`.

Callers must partition their work independently of the thread count, so that results do not depend on `n_jobs`.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import chain, islice
from math import inf

from joblib import cpu_count
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

# On smaller arrays the interpreter takes most of the time, and threads only contend for the GIL.
_MIN_PARALLEL_SIZE = 8000

# Both are cached, because either takes longer than predicting a row.
_get_core_count = cache(cpu_count)
_get_threadpool_controller = cache(ThreadpoolController)


class _ThreadContext(threading.local):
    """The calling thread's pool. Worker threads have none, so nested parallel calls run serially."""

    pool: ThreadPoolExecutor | None = None
    thread_count = 1


_context = _ThreadContext()


def get_thread_count() -> int:
    """Return the number of threads that `map_parallel` may use in the calling thread."""
    return _context.thread_count


def _resolve_thread_count(n_jobs: int | None) -> int:
    """Interpret `n_jobs` as scikit-learn does, but return at most the number of cores."""
    if not n_jobs:
        _, default_n_jobs = get_active_backend(prefer="threads")
        n_jobs = default_n_jobs or 1
    if n_jobs < 0:
        return max(_get_core_count() + 1 + n_jobs, 1)
    return min(n_jobs, _get_core_count())


@contextmanager
def use_threads(n_jobs: int | None) -> Iterator[None]:
    """Make `map_parallel` use `n_jobs` threads, at most one per core, inside the `with` block."""
    previous_pool = _context.pool
    previous_thread_count = _context.thread_count
    thread_count = _resolve_thread_count(n_jobs)
    pool = ThreadPoolExecutor(thread_count, thread_name_prefix="potentia") if thread_count > 1 else None
    _context.pool = pool
    _context.thread_count = thread_count
    try:
        yield
    finally:
        _context.pool = previous_pool
        _context.thread_count = previous_thread_count
        if pool is not None:
            pool.shutdown(wait=False, cancel_futures=True)  # KeyboardInterrupt must not wait for running tasks.


def map_parallel[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], size: float = inf
) -> Iterator[Result]:
    """Yield `function(item)` for every item, in order, computed in the current thread pool.

    `size` is the approximate number of array elements that one call processes. Small tasks run serially. About two
    tasks per thread are submitted in advance, which bounds the memory of the results.
    """
    pool = _context.pool
    iterator = iter(items)
    first_items = list(islice(iterator, 2))
    all_items = chain(first_items, iterator)
    if pool is None or len(first_items) < 2 or size < _MIN_PARALLEL_SIZE:
        yield from map(function, all_items)
        return
    pending: deque[Future[Result]] = deque()
    for item in all_items:
        pending.append(pool.submit(function, item))
        if len(pending) > 2 * _context.thread_count:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def run_parallel[Item](function: Callable[[Item], None], items: Iterable[Item], size: float = inf) -> None:
    """Call `function` on every item as `map_parallel` does, and wait for all calls to finish."""
    for _ in map_parallel(function, items, size):
        pass


class _SingleThreadedBlas:
    """A reentrant context manager that limits BLAS to one thread.

    BLAS's threads would compete with the pool's, and would change the rounding of results. The limit applies to the
    whole process, so it is removed only when the last concurrent user exits.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._user_count = 0
        self._exit_stack = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._user_count == 0:
                self._exit_stack.enter_context(_get_threadpool_controller().limit(limits=1, user_api="blas"))
            self._user_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._user_count -= 1
            if self._user_count == 0:
                self._exit_stack.close()


single_threaded_blas = _SingleThreadedBlas()
