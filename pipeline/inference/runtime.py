"""A bundle's network, ready to run: compiled for the CPU, or in torch on a GPU."""

import ctypes
import os
import sys
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np

from pipeline.bundle import Bundle
from pipeline.errors import reading
from pipeline.storage import cache_folder
from pipeline.threads import core_count

Device = Literal["auto", "cpu", "cuda"]
COMPILED = Path("models/model.onnx")
HASH_KEY = "covseg.network_hash"


class Network(Protocol):
    """Maps (slice, size, size) grey values to (slice, channel, size, size) probabilities, all as 8 bits.

    The channels are lesion and lung, and for an ensemble its members' disagreement about the lesion.
    """

    batch_size: int
    threads: int

    def __call__(self, slices: np.ndarray) -> np.ndarray: ...


class CompiledNetwork:
    """One slice a core at a time, which is faster than sharing each small layer among the cores."""

    batch_size = 1

    def __init__(self, path: Path) -> None:
        self._session = open_session(path)
        self.network_hash = self._session.get_modelmeta().custom_metadata_map.get(HASH_KEY)
        self.threads = core_count()

    def __call__(self, slices: np.ndarray) -> np.ndarray:
        return np.concatenate([self._session.run(None, {"slices": grey[None]})[0] for grey in slices])


def open_session(path: Path) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    with reading(path, "a compiled network"):
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def load_network(bundle: Bundle, device: Device) -> Network:
    return _load(bundle, bundle.network_hash, uses_cuda(device))


def uses_cuda(device: Device) -> bool:
    """For "auto", torch is only imported where NVIDIA's driver is installed."""
    if device != "auto":
        return device == "cuda"
    try:
        if ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1").cuInit(0) != 0:
            return False
    except OSError:
        return False
    import torch

    return torch.cuda.is_available()


@lru_cache(maxsize=4)
def _load(bundle: Bundle, network_hash: str, on_cuda: bool) -> Network:
    if on_cuda:
        from pipeline.networks.eager import EagerNetwork

        return EagerNetwork.of_bundle(bundle, "cuda")
    if (bundle.root / COMPILED).is_file():
        shipped = CompiledNetwork(bundle.root / COMPILED)
        if shipped.network_hash == network_hash:
            return shipped
    cached = cache_folder() / "compiled" / f"{network_hash[:32]}.onnx"
    if not cached.is_file():
        from pipeline.networks.compile import compile_bundle

        print(f"Compiling {bundle.name} for the CPU; this is done once.", file=sys.stderr)
        compile_bundle(bundle, cached)
    return CompiledNetwork(cached)
