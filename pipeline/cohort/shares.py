"""This process's share of a cohort, under torchrun or in a Slurm array."""

import os
from typing import NamedTuple


class Share(NamedTuple):
    rank: int
    ranks: int


def own_share() -> Share:
    """The two multiply: each task of an array may itself run under torchrun."""
    number = os.environ.get
    rank, ranks = (int(number("RANK", 0)), int(number("WORLD_SIZE", 1))) if "LOCAL_RANK" in os.environ else (0, 1)
    first, step = int(number("SLURM_ARRAY_TASK_MIN", 0)), int(number("SLURM_ARRAY_TASK_STEP", 1))
    task, tasks = (int(number("SLURM_ARRAY_TASK_ID", first)) - first) // step, int(number("SLURM_ARRAY_TASK_COUNT", 1))
    return Share(task * ranks + rank, tasks * ranks)
