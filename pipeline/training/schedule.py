"""The learning rate as a function of progress, so that resuming or extending a run needs no state."""

import math
from typing import Any

from ignite.engine import Engine, Events

from pipeline.errors import CovsegError

_WARM_UP = 0.04  # of the run


class Schedule:
    """Sets the rate before each step, and tells the sampler which epoch it is."""

    def __init__(self, *, learning_rate: float, shape: str) -> None:
        if shape not in ("cosine", "constant"):
            raise CovsegError(f"'{shape}' is not a schedule; use cosine or constant")
        self.learning_rate = learning_rate
        self.shape = shape

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.EPOCH_STARTED, self._set_epoch)
        engine.add_event_handler(Events.ITERATION_STARTED, self._set_rate)

    def _set_epoch(self, engine: Any) -> None:
        engine.data_loader.batch_sampler.epoch = engine.state.epoch
        engine.set_data(engine.data_loader)

    def _set_rate(self, engine: Any) -> None:
        done = (engine.state.iteration - 0.5) / (engine.state.max_epochs * engine.state.epoch_length)
        factor = min(done / _WARM_UP, (1 + math.cos(math.pi * done)) / 2) if self.shape == "cosine" else 1.0
        for group in engine.optimizer.param_groups:
            group["lr"] = self.learning_rate * factor
