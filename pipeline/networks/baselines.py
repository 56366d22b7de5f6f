"""The library networks that the two papers use as members and baselines."""

from torch import nn

PRETRAINED = {
    "pan": "PAN",
    "fpn": "FPN",
    "unet": "Unet",
    "deeplabv3plus": "DeepLabV3Plus",
    "linknet": "Linknet",
    "manet": "MAnet",
    "pspnet": "PSPNet",
}
FROM_SCRATCH = ("basic_unet", "attention_unet", "swin_unetr")


def on_encoder(architecture: str, *, outputs: int, encoder: str, pretrained: bool) -> nn.Module:
    """A network of segmentation-models-pytorch on a timm encoder."""
    import segmentation_models_pytorch

    return getattr(segmentation_models_pytorch, PRETRAINED[architecture])(
        encoder_name=f"tu-{encoder}", encoder_weights="imagenet" if pretrained else None, in_channels=1, classes=outputs
    )


def from_monai(architecture: str, *, outputs: int, width: int) -> nn.Module:
    """With the five levels and the widths of an MD-Net of the same `width`."""
    from monai.networks import nets

    widths = [width * 2**level for level in range(5)]
    if architecture == "basic_unet":
        return nets.BasicUNet(2, 1, outputs, features=(*widths, width), act="relu", norm="batch", bias=False)
    if architecture == "attention_unet":
        return nets.AttentionUnet(2, 1, outputs, channels=widths, strides=(2, 2, 2, 2))
    return nets.SwinUNETR(1, outputs, feature_size=12 * max(1, round(width / 12)), spatial_dims=2)
