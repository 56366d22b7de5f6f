"""What `python -m monai.bundle run training` calls."""

import ctypes
import platform
from typing import Any

import torch
from ignite.handlers import ProgressBar
from monai.engines import SupervisedEvaluator, SupervisedTrainer
from torch import nn

from pipeline.bundle import Bundle
from pipeline.errors import CovsegError, ending_the_command
from pipeline.networks.build import build_network
from pipeline.networks.eager import on_device
from pipeline.networks.weights import load_weights
from pipeline.training import ranks
from pipeline.training.checkpoint import Checkpointer
from pipeline.training.dataset import dataset_of
from pipeline.training.output import CHECKPOINT, Run


@ending_the_command()
def starting_network(*, run: Run, device: torch.device | str) -> nn.Module:
    """The network before its first step: another bundle's, a pretrained encoder's, or random."""
    recipe = run.recipe
    torch.manual_seed(recipe["seed"])
    is_new = bool(run.output_dir) and not (run.folder / CHECKPOINT).exists()
    network = build_network(run.model.network, is_new and recipe["pretrained"] and not recipe["initial_bundle"])
    if is_new and recipe["initial_bundle"]:
        load_weights(network, Bundle.open(recipe["initial_bundle"]))
    return on_device(network, device)


@ending_the_command()
def train(*, run: Run, network: nn.Module, trainer: SupervisedTrainer, evaluator: SupervisedEvaluator) -> None:
    """Start, resume or extend the run in `run.folder`."""
    run.check_folder()
    if run.recipe["keep"] not in ("best", "last"):
        raise CovsegError(f"--keep must be best or last, not {run.recipe['keep']}")
    if run.recipe["fit_on"] not in ("training", "training+validation"):
        raise CovsegError(f"--fit_on must be training or training+validation, not {run.recipe['fit_on']}")
    if run.recipe["fit_on"] != "training" and run.recipe["keep"] == "best":
        raise CovsegError("a split that is fitted on cannot choose the best epoch; add --keep last")
    say: Any = print if ranks.is_leader() else str
    say(f"{run.describe()}\n  device: {trainer.state.device}, {ranks.count()} process(es)")
    for engine in (trainer, evaluator):
        dataset = dataset_of(engine)
        say(f"  {dataset.split}: {len(dataset)} slices of {len(dataset.items)} images")
        # The config gives a length of 1, so that building the engine reads no data.
        engine.state.epoch_length = len(engine.data_loader)  # type: ignore[arg-type]
    checkpointer = Checkpointer(run=run, network=network, trainer=trainer, evaluator=evaluator)
    if checkpointer.resume():
        say(f"Resuming after epoch {trainer.state.epoch}.")
    if trainer.state.epoch >= run.recipe["max_epochs"]:
        say("The run is finished; raise --max_epochs to extend it.")
        return
    if ranks.is_leader():
        run.write_configs(finds_lungs=any(item.lung_mask for item in dataset_of(trainer).items))
        ProgressBar(disable=None).attach(trainer, output_transform=lambda output: {"loss": output["loss"].item()})
    torch.backends.cudnn.benchmark = True
    _keep_freed_memory()
    trainer.run()
    say(f"The trained bundle is {run.folder}")


def _keep_freed_memory() -> None:
    """glibc hands large tensors back to the kernel, and every step then pays to have them zeroed again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt, trim_threshold, most_mappings = ctypes.CDLL(None).mallopt, -1, -4  # from malloc.h
        mallopt(trim_threshold, 2**31 - 1)
        mallopt(most_mappings, 0)
