"""Parallel training of members: in threads, or on the backend that `joblib.parallel_config` selects."""

import pickle
import threading
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from heapq import heappop, heappush
from typing import TYPE_CHECKING

from joblib import Parallel, delayed
from joblib.parallel import get_active_backend

from potentia import parallel
from potentia.training.learner import MemberTask, Problem
from potentia.training.member import TrainedMember, iter_training_steps, train_member, train_until

if TYPE_CHECKING:
    from distributed import Client, Future

type TaskRunner = Callable[[Sequence[MemberTask]], list[TrainedMember]]

_TIME_SLICES_PER_MEMBER = 32


def create_task_runner(problem: Problem, n_jobs: int | None) -> TaskRunner:
    """Return a function that trains one member per task on joblib's active backend, and returns them in order."""
    backend, _ = get_active_backend(prefer="threads")
    if getattr(backend, "uses_threads", False):
        return partial(_train_in_threads, problem)
    client = getattr(backend, "client", None)  # Only Dask's backend has a client.
    if client is not None:
        return partial(_train_on_cluster, client, _upload_problem(client, problem))
    return partial(_train_in_processes, Parallel(n_jobs, batch_size=1), problem)


def _train_in_threads(problem: Problem, tasks: Sequence[MemberTask]) -> list[TrainedMember]:
    """Train the members in the current thread pool.

    The last members are time-sliced, with the least advanced one first. They then finish together, and no thread is
    idle while another trains a whole member.
    """
    thread_count = parallel.get_thread_count()
    first_sliced_index = len(tasks) - (2 * thread_count - 1)
    training_loops = [iter_training_steps(problem, task) for task in tasks]
    queue = [(0, index) for index in range(len(tasks))]  # A heap of (completed time slices, task index).
    members: dict[int, TrainedMember] = {}
    lock = threading.Lock()

    def run_worker(_: int) -> None:
        while True:
            with lock:
                if not queue:
                    return
                slice_count, index = heappop(queue)
            target_fraction = (slice_count + 1) / _TIME_SLICES_PER_MEMBER if index >= first_sliced_index else 1
            member = train_until(training_loops[index], target_fraction)
            with lock:
                if member is None:
                    heappush(queue, (slice_count + 1, index))
                else:
                    members[index] = member

    parallel.run_parallel(run_worker, range(thread_count))
    return [members[index] for index in range(len(tasks))]


def _train_in_processes(executor: Parallel, problem: Problem, tasks: Sequence[MemberTask]) -> list[TrainedMember]:
    return executor(delayed(train_member)(problem, task) for task in tasks)


def _train_on_cluster(client: Client, problem: Future, tasks: Sequence[MemberTask]) -> list[TrainedMember]:
    """Submit the tasks to Dask directly. joblib would run them locally if the cluster had only one thread."""
    futures = [client.submit(partial(train_member, task=task), problem, pure=False) for task in tasks]
    return client.gather(futures)


def _upload_problem(client: Client, problem: Problem) -> Future:
    """Return a future of `problem`, which each worker fetches once. joblib would send `problem` with every task.

    The future is the result of a task, which the scheduler can run again. Scattered data would be lost if its workers
    died.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(pickle.loads, pickle.dumps(problem, protocol=5), pure=False)
