"""The connection to a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

from joblib import parallel_config

from potentia.errors import InputError

_TIMEOUT_SECONDS = 10


@contextmanager
def use_dask_cluster(address: str) -> Iterator[None]:
    """Train the ensemble members of any fit inside the block on the workers of the scheduler at `address`."""
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--scheduler requires Dask. Install potentia with its cluster extra.") from error
    try:
        client = Client(address, timeout=_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler responds at {address}. Start one, and pass the address that it prints to --scheduler."
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_TIMEOUT_SECONDS)
        except TimeoutError as error:
            raise InputError(f"The scheduler has no workers. Start one with: dask worker {address}") from error
        with parallel_config(backend="dask"):
            yield
