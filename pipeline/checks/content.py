"""What a single picture shows, by the small network of the `content_check` bundle."""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, Literal

import numpy as np

from pipeline.bundle import Bundle
from pipeline.graph import COMPILED, open_session
from pipeline.inference.window import resize, to_grey

BUNDLE = "content_check"


@dataclass(frozen=True)
class Content:
    """A frontal chest film is turned `turns` quarters anticlockwise, and may be a negative."""

    kind: Literal["xray", "ct", "other"]
    turns: int = 0
    is_negative: bool = False

    @property
    def name(self) -> str:
        if self.kind != "xray":
            return {"ct": "chest CT slice in a lung window", "other": "anything else"}[self.kind]
        return f"frontal chest film turned by {90 * self.turns} degrees" + (", negative" if self.is_negative else "")


# In the order of the network's outputs.
CONTENTS = (
    *(Content("xray", turns, sign) for sign in (False, True) for turns in range(4)),
    Content("ct"),
    Content("other"),
)


def thumbnail(pixels: np.ndarray, side: int) -> np.ndarray:
    """A (row, column) picture of any size and scale as an 8-bit square, stretched over its own range."""
    stride = max(1, min(pixels.shape) // (4 * side))
    return resize(to_grey(pixels[::stride, ::stride], "relative", None), side, side)


def chances(pixels: np.ndarray) -> dict[Content, float]:
    return _chances(thumbnail(pixels, _network()[1]).tobytes())


@lru_cache(maxsize=1)  # a picture is asked about twice: for its modality, and for its turn
def _chances(grey: bytes) -> dict[Content, float]:
    session, side = _network()
    image = np.frombuffer(grey, np.uint8).reshape(1, 1, side, side) / np.float32(255)
    (logits,) = session.run(None, {"image": image})[0]
    odds = np.exp(logits - logits.max())
    return dict(zip(CONTENTS, (odds / odds.sum()).tolist(), strict=True))


@cache
def _network() -> tuple[Any, int]:
    session = open_session(Bundle.shipped(BUNDLE).root / COMPILED)
    return session, session.get_inputs()[0].shape[-1]
