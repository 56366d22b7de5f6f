"""The loss over the lesion and lung outputs."""

import torch
from monai.losses import DiceLoss
from torch import nn
from torch.nn import functional

from pipeline.bundle import LESION, LUNG


class LesionLungLoss(nn.Module):
    """Dice plus weighted cross-entropy, for each output, leaving out unknown (negative) targets.

    Dice over the batch is ruled by large lesions. The share `per_image` of it is taken image by image instead.
    """

    def __init__(self, *, cross_entropy_weight: float, lung_weight: float, per_image: float = 0.0) -> None:
        super().__init__()
        self.pooled_dice, self.image_dice = (
            DiceLoss(batch=batch, smooth_nr=1.0, smooth_dr=1.0) for batch in (True, False)
        )
        self.per_image = per_image
        self.cross_entropy_weight = cross_entropy_weight
        self.lung_weight = lung_weight

    def forward(self, logits: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        lesion, lung = (self._of_output(logits[:, [at]].float(), target[:, [at]]) for at in (LESION, LUNG))
        return lesion + self.lung_weight * lung

    def _of_output(self, logits: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        known = (target >= 0).float()
        target = target * known
        entropy = functional.binary_cross_entropy_with_logits(logits, target, weight=known, reduction="sum")
        marked = logits.sigmoid() * known
        dice = self.pooled_dice(marked, target)
        if self.per_image:
            dice = dice.lerp(self.image_dice(marked, target), self.per_image)
        return dice + self.cross_entropy_weight * entropy / known.sum().clamp(1)
