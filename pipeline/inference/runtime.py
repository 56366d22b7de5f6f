"""A bundle's network, ready to run: compiled for the CPU, or in torch on a GPU."""

import ctypes
import sys
from functools import cache, lru_cache
from importlib.util import find_spec
from typing import Literal, Protocol

import numpy as np

from pipeline.bundle import Bundle
from pipeline.code_hash import NETWORKS, code_hash
from pipeline.errors import CovsegError
from pipeline.graph import CompiledNetwork, is_stamped, own_graph
from pipeline.storage import cache_folder, joint_hash, write_bytes

Device = Literal["auto", "cpu", "cuda"]


class Network(Protocol):
    """Maps (slice, input, size, size) grey values to (slice, class, size, size) probabilities, all as 8 bits.

    An ensemble adds one channel after its classes: its members' disagreement about the lesion.
    """

    batch_size: int
    threads: int

    def __call__(self, slices: np.ndarray) -> np.ndarray: ...


def load_network(bundle: Bundle, device: Device) -> Network:
    # A network that the bundle defines runs from its graph, unless the user asks for a GPU or trusts its code.
    is_foreign = "definition" in bundle.settings.network and not bundle.trusted
    return _load(
        bundle, bundle.network_hash, uses_cuda("cpu" if is_foreign and device == "auto" else device), is_foreign
    )


@cache
def uses_cuda(device: Device) -> bool:
    """For "auto", torch is only imported where NVIDIA's driver is installed."""
    if device != "auto":
        return device == "cuda"
    try:
        if ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1").cuInit(0) != 0:
            return False
    except OSError:
        return False
    if not find_spec("torch"):
        return False
    import torch

    return torch.cuda.is_available()


@lru_cache(maxsize=4)
def _load(bundle: Bundle, network_hash: str, on_cuda: bool, is_foreign: bool) -> Network:
    if on_cuda:
        from pipeline.networks.eager import EagerNetwork

        return EagerNetwork.of_bundle(bundle, "cuda")
    # Where nothing can be compiled again, a graph of older code is still the network that these weights had.
    if (graph := own_graph(bundle)) and (is_stamped(bundle) or is_foreign or not find_spec("torch")):
        return graph
    cached = cache_folder() / "compiled" / f"{joint_hash([network_hash, code_hash(NETWORKS)])[:32]}.onnx"
    if not cached.is_file():
        if not find_spec("torch"):
            raise CovsegError(
                f"{bundle.root}: has no compiled graph; run `covseg export` on it where torch is installed"
            )
        from pipeline.networks.compile import compiled

        print(f"Compiling {bundle.name} for the CPU; this is done once.", file=sys.stderr)
        write_bytes(cached, compiled(bundle))
    return CompiledNetwork(cached)
