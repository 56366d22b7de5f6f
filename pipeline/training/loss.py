"""The loss over the lesion and lung outputs."""

import torch
from monai.losses import DiceLoss
from torch import nn
from torch.nn import functional

from pipeline.bundle import LESION, LUNG


class LesionLungLoss(nn.Module):
    """Dice over the batch plus weighted cross-entropy, for each output, leaving out unknown (negative) targets."""

    def __init__(self, *, cross_entropy_weight: float, lung_weight: float) -> None:
        super().__init__()
        self.dice = DiceLoss(batch=True, smooth_nr=1.0, smooth_dr=1.0)
        self.cross_entropy_weight = cross_entropy_weight
        self.lung_weight = lung_weight

    def forward(self, logits: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        lesion, lung = (self._of_output(logits[:, [at]].float(), target[:, [at]]) for at in (LESION, LUNG))
        return lesion + self.lung_weight * lung

    def _of_output(self, logits: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        known = (target >= 0).float()
        target = target * known
        entropy = functional.binary_cross_entropy_with_logits(logits, target, weight=known, reduction="sum")
        return self.dice(logits.sigmoid() * known, target) + self.cross_entropy_weight * entropy / known.sum().clamp(1)
