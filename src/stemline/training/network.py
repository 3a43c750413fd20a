"""The stem network: a pretrained MobileNetV4, a small pyramid, and the dense head of detector/layout.py."""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from stemline.core.errors import InputError
from stemline.detector import layout

BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
STAGE_CHANNELS = (32, 64, 96, 128)
WIDTH = 64


class _FullPrecision(nn.Conv2d):
    """Stays in float32 under autocast."""

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            return super().forward(features.float())


def backbone(pretrained: bool) -> tuple[nn.Module, nn.Module]:
    """The first layer, and the four stages that follow it."""
    try:
        whole = timm.create_model(BACKBONE, pretrained=pretrained)
    except Exception as error:  # the hub's client passes on whatever its transport raises
        raise InputError(
            f"This training starts from timm/{BACKBONE}, which could not be fetched from huggingface.co "
            f"({type(error).__name__}). Connect once, and it is kept."
        ) from None
    whole.conv_stem.weight.data = whole.conv_stem.weight.data.flip(1)  # it was trained on RGB
    for layer in whole.modules():
        # The gradients of these depthwise layers take ten times as long in bfloat16.
        if isinstance(layer, nn.Conv2d) and layer.groups > 1 and (layer.kernel_size[0] > 3 or layer.stride[0] > 1):
            layer.__class__ = _FullPrecision
    return nn.Sequential(whole.conv_stem, whole.bn1), whole.blocks[:4]


def normalised(images: Tensor) -> Tensor:
    return (images.permute(0, 3, 1, 2).float() - 114) * (1 / 58)


def _convolution(inputs: int, outputs: int, size: tuple[int, int], stride: int = 1, groups: int = 1) -> nn.Sequential:
    padding = (size[0] // 2, size[1] // 2)
    convolution = nn.Conv2d(inputs, outputs, size, stride, padding, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _along_stems() -> nn.Sequential:
    return nn.Sequential(_convolution(WIDTH, WIDTH, (7, 3), groups=WIDTH), _convolution(WIDTH, WIDTH, (1, 1)))


class StemNetwork(nn.Module):
    """(B, H, W, 3) uint8 BGR in; (B, layout.CHANNELS, H / 8, W / 4) out."""

    def __init__(self, pretrained: bool = True) -> None:
        super().__init__()
        self.entry, self.stages = backbone(pretrained)
        finest, *others = STAGE_CHANNELS
        self.laterals = nn.ModuleList(
            [_convolution(finest, WIDTH, (3, 3), stride=2), *(_convolution(n, WIDTH, (1, 1)) for n in others)]
        )
        self.coarse, self.fine = _along_stems(), _along_stems()
        self.head = _convolution(WIDTH, WIDTH, (3, 3))
        self.cells = _FullPrecision(WIDTH, 2 * layout.CHANNELS, 1)
        nn.init.normal_(self.cells.weight, std=0.01)
        self.cells.bias.data = torch.tensor([-3.0, 0, 0, 0, 2, 2, -2]).repeat_interleave(2)

    def forward(self, images: Tensor) -> Tensor:
        features = self.entry(normalised(images))
        levels = []
        for stage, lateral in zip(self.stages, self.laterals, strict=True):
            features = stage(features)
            levels.append(lateral(features))
        merged = self.coarse(levels[2] + functional.interpolate(levels[3], scale_factor=2.0))
        merged = self.head(self.fine(levels[0] + levels[1] + functional.interpolate(merged, scale_factor=2.0)))
        # Each position speaks for two cells side by side.
        return self.cells(merged).unflatten(1, (-1, 2)).permute(0, 1, 3, 4, 2).flatten(3)
