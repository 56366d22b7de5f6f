"""Every network by name, under one contract.

A network takes (batch, 1, height, width) grey values from 0 to 1, with sides that are multiples of 32,
and returns (batch, 2, height, width) logits: lesion, then lung.
"""

import os
from collections import OrderedDict
from typing import Any

import torch
from torch import nn

from pipeline.errors import CovsegError

OUTPUTS = 2
SMP_CLASSES = {
    "pan": "PAN",
    "fpn": "FPN",
    "unet": "Unet",
    "deeplabv3plus": "DeepLabV3Plus",
    "linknet": "Linknet",
    "manet": "MAnet",
    "pspnet": "PSPNet",
}
ARCHITECTURES = ("light_unet", *SMP_CLASSES)


def build_network(settings: dict[str, Any], pretrained: bool = False) -> nn.Module:
    """Build from the `network` entry of a bundle's metadata. `pretrained` downloads the encoder's weights."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    return nn.Sequential(OrderedDict(centre=_Centre(), body=_body(settings, pretrained)))


def _body(settings: dict[str, Any], pretrained: bool) -> nn.Module:
    architecture = settings["architecture"]
    if architecture == "light_unet":
        from pipeline.networks.light_unet import LightUNet

        return LightUNet(outputs=OUTPUTS, encoder=settings["encoder"], pretrained=pretrained)
    raise CovsegError(f"'{architecture}' is not an architecture; use one of {', '.join(ARCHITECTURES)}")


class _Centre(nn.Module):
    """Bring grey values near the range that ImageNet encoders were trained on."""

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return (image - 0.5) * 4.0
