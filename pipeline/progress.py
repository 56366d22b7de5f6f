"""The progress bar of every command."""

import threading
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


class Bar(tqdm):
    """Shown only on a terminal, and cleared when it is done.

    Unlike tqdm's own, it starts no thread and shares no lock with other processes, so workers can be forked beside it.
    """

    monitor_interval = 0
    _lock = threading.RLock()

    def __init__(self, iterable: Iterable[Any] | None = None, *, is_wanted: bool = True, **options: Any) -> None:
        super().__init__(iterable, leave=False, disable=None if is_wanted else True, **options)
