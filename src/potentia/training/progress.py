"""Progress reporting for a fit, and cancellation of its members."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from potentia.engine.compiling import notify_on_first_compile

_COMPILE_MESSAGE = "Compiling the engine for this processor. This happens once, and takes about 10 seconds."


class FitCancelledError(Exception):
    """Stops a member that is still training after its fit has ended, for example by KeyboardInterrupt."""


class Progress:
    """Forwards progress to `update_display`, which takes the keyword arguments of `rich.progress.Progress.update`."""

    def __init__(self, update_display: Callable[..., None] = lambda **_: None) -> None:
        self._update_display = update_display
        self.is_closed = False

    def begin_stage(self, description: str, total: float | None = None) -> None:
        """Start a stage with `total` units of work, or with an unknown amount."""
        self._update_display(description=description, total=total, completed=0)

    def advance(self, amount: float) -> None:
        """Report `amount` units of completed work. Raise FitCancelledError if the fit has ended."""
        if self.is_closed:
            raise FitCancelledError
        self._update_display(advance=amount)

    def __reduce__(self) -> tuple[type[Progress], tuple[()]]:
        # A member in another process has no terminal, so its copy reports nothing.
        return Progress, ()


@contextmanager
def track_progress(verbose: bool) -> Iterator[Progress]:
    """Yield the `Progress` of one fit, shown on standard error if `verbose`. On exit, cancel any running members."""
    open_display = _show_progress_bar if verbose else _show_compile_message_only
    with open_display() as progress:
        try:
            yield progress
        finally:
            progress.is_closed = True


@contextmanager
def _show_compile_message_only() -> Iterator[Progress]:
    with notify_on_first_compile(lambda: print(f"potentia: {_COMPILE_MESSAGE}", file=sys.stderr)):
        yield Progress()


@contextmanager
def _show_progress_bar() -> Iterator[Progress]:
    # Imported here, so that a fit without `verbose` does not load rich.
    from rich import progress as rich_progress
    from rich.console import Console

    console = Console(stderr=True)
    is_interactive = console.is_terminal or console.is_jupyter
    bar = rich_progress.Progress(
        rich_progress.TextColumn("{task.description}"),
        rich_progress.BarColumn(),
        rich_progress.TimeElapsedColumn(),
        console=console,
        transient=True,
        disable=not is_interactive,
        redirect_stdout=False,
    )
    task_id = bar.add_task("Preparing", total=None)
    with bar, notify_on_first_compile(lambda: console.print(_COMPILE_MESSAGE, highlight=False, soft_wrap=True)):
        yield Progress(partial(bar.update, task_id))
