"""Every network by name, under one contract.

A network takes (batch, 1, height, width) grey values from 0 to 1, with sides that are multiples of 32,
and returns (batch, 2, height, width) logits: lesion, then lung.
"""

import logging
import os
from collections import OrderedDict
from typing import Any

import torch
from torch import nn

from pipeline.errors import CovsegError
from pipeline.networks import baselines
from pipeline.networks.ensemble import MEMBERS, Ensemble
from pipeline.networks.light_unet import LightUNet
from pipeline.networks.md_net import MDNet

OUTPUTS = 2
ARCHITECTURES = ("light_unet", "md_net", "ensemble", *baselines.PRETRAINED, *baselines.FROM_SCRATCH)


def build_network(settings: dict[str, Any], pretrained: bool = False) -> nn.Module:
    """Build from the `network` entry of a bundle's metadata. `pretrained` downloads the encoder's weights."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    logging.getLogger("timm").setLevel(logging.ERROR)  # it warns that the classifier's weights go unused
    try:
        return nn.Sequential(OrderedDict(centre=_Centre(), body=_body(settings, pretrained)))
    except KeyError as error:
        raise CovsegError(f"the network {settings} lacks the setting {error}; use a bundle that has it") from error


def _body(settings: dict[str, Any], pretrained: bool) -> nn.Module:
    architecture = settings["architecture"]
    if architecture == "light_unet":
        return LightUNet(outputs=OUTPUTS, encoder=settings["encoder"], pretrained=pretrained)
    if architecture == "md_net":
        options = {key: settings[key] for key in ("width", "multi_scale_input", "se_conv", "dense_aggregation")}
        return MDNet(outputs=OUTPUTS, **options)
    if architecture == "ensemble":
        members = {member: _body(settings | {"architecture": member}, pretrained) for member in MEMBERS}
        return Ensemble(members, settings["weights"])
    if architecture in baselines.PRETRAINED:
        return baselines.on_encoder(architecture, outputs=OUTPUTS, encoder=settings["encoder"], pretrained=pretrained)
    if architecture in baselines.FROM_SCRATCH:
        return baselines.from_monai(architecture, outputs=OUTPUTS, width=settings["width"])
    raise CovsegError(f"'{architecture}' is not an architecture; use one of {', '.join(ARCHITECTURES)}")


class _Centre(nn.Module):
    """Bring grey values near the range that ImageNet encoders were trained on."""

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return (image - 0.5) * 4.0
