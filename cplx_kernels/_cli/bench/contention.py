"""Tells whether other work took the processors away while something was timed.

Taking turns evens out mild noise, but not this: threads that meet at a barrier lose a whole time
slice whenever one of them is set aside, so a ratio can be off a thousandfold.
"""

import contextlib
import time
from pathlib import Path

#: A run that was kept waiting for more than this share of its time is void.
TOLERATED = 0.1
NOTICE = (
    "The machine is busy, so the figures marked void are withheld: this process was kept waiting "
    f"for a processor during more than {TOLERATED:.0%} of their run. Stop the other work, or lower "
    "OMP_NUM_THREADS to the number of free cores, and run it again."
)


def _queued_seconds() -> dict[Path, float]:
    """How long each of our threads has been ready to run but not running, by Linux's count."""
    seconds = {}
    for path in Path("/proc/self/task").glob("*/schedstat"):
        with contextlib.suppress(OSError):  # the thread has ended
            seconds[path] = int(path.read_text().split()[1]) / 1e9
    return seconds


class Watch:
    """Starts when it is made."""

    def __init__(self, sleeps: bool = False) -> None:
        """Work that `sleeps` has moments with no thread running. A GPU's backward pass has, while
        it goes to autograd's thread and back."""
        self._sleeps = sleeps
        self._start = time.perf_counter()
        self._used, self._queued = time.process_time(), _queued_seconds()

    def lost_share(self) -> float:
        waits = [now - self._queued.get(path, 0) for path, now in _queued_seconds().items()]
        used, elapsed = time.process_time() - self._used, time.perf_counter() - self._start
        # A container's quota and a hypervisor stop us without queueing us, which shows as idling.
        return max([0 if self._sleeps else elapsed - used, *waits]) / elapsed
