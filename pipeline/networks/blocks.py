"""Layers that more than one network uses."""

import torch
from torch import nn
from torch.nn import functional


def conv_norm_relu(inputs: int, outputs: int, *, kernel: int = 3) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def resized_like(features: torch.Tensor, reference: torch.Tensor) -> torch.Tensor:
    return functional.interpolate(features, size=reference.shape[2:], mode="bilinear", align_corners=False)
