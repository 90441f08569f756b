"""Network architectures: the full network (the paper's ResNet-18) and the distilled small one."""

from pathlib import Path
from typing import Self

import timm
import torch
from torch import Tensor, nn

from meltwatch.core.errors import InputError
from meltwatch.datasets.welds.sampling import FrameSample
from meltwatch.training.functional import standardize_images

RESNET_WEIGHTS = "resnet18.a1_in1k"
MOBILENET_WEIGHTS = "mobilenetv3_small_100.lamb_in1k"
EMBEDDING_DIM = 32
TEXTURE_DIM = 2 * (1 + 16 + 24 + 40)
"""A mean and a standard deviation for the image and each channel of three MobileNetV3 stages."""
FAST_NETWORK_LAYERS = ((1, 8, 2), (8, 16, 2), (16, 32, 2), (32, 64, 2))
"""Input channels, output channels and stride of each convolution."""
TEXTURE_NETWORK_LAYERS = ((1, 16, 2), (16, 32, 2), (32, 32, 1), (32, 64, 2), (64, 64, 2))
FAST_NETWORK_MIN_WELDS = 8
FAST_NETWORK_MIN_FRAMES = 1000
"""With fewer training welds or frames than these, the small network uses frozen textures."""


def create_backbone(architecture: str, weights: str | None) -> nn.Module:
    """Return a timm model for greyscale images, without pooling or classifier.

    Args:
        architecture: A timm architecture name.
        weights: A timm pretrained name, the path of a weights file, or None for random weights.
    """
    is_file = weights is not None and Path(weights).is_file()
    if weights and not is_file and weights.split(".")[0] != architecture:
        raise InputError(
            f"The weights {weights} must be an existing file or a timm name that starts with "
            f"{architecture}."
        )
    try:
        return timm.create_model(
            architecture if is_file or not weights else weights,
            pretrained=bool(weights),
            pretrained_cfg_overlay={"file": weights} if is_file else None,
            in_chans=1,
            num_classes=0,
            global_pool="",
        )
    except Exception as error:  # huggingface_hub, safetensors and torch share no base exception.
        reason = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise InputError(
            f"The {architecture} weights {weights} cannot be loaded ({reason}). If this machine is "
            "offline, download model.safetensors elsewhere and pass its path; see docs/training.md."
        ) from error


def create_resnet18(weights: str | None) -> nn.Module:
    """Return a backbone from standardized images (n, 1, h, w) to features (n, 512, h/32, w/32)."""
    return create_backbone("resnet18", weights).to(memory_format=torch.channels_last)


class TextureExtractor(nn.Module):
    """Channel statistics of a frozen MobileNetV3's first stages."""

    def __init__(self, weights: str | None) -> None:
        super().__init__()
        mobilenet: nn.Module = create_backbone("mobilenetv3_small_100", weights)
        stem = [mobilenet.get_submodule(name) for name in ("conv_stem", "bn1", "blocks.0")]
        blocks = [mobilenet.get_submodule(name) for name in ("blocks.1", "blocks.2")]
        self.stages = nn.ModuleList([nn.Sequential(*stem), *blocks]).requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        """Ignore `mode`, so that the batch-norm statistics stay frozen."""
        return super().train(False)

    def forward(self, images: Tensor) -> Tensor:
        """Map `images` (n, 1, h, w) to texture features (n, TEXTURE_DIM)."""
        feature_map = standardize_images(images)
        statistics = [torch.log(_compute_channel_statistics(images) + 0.004)]
        for stage in self.stages:
            feature_map = stage(feature_map)
            statistics.append(_compute_channel_statistics(feature_map.float()))
        return torch.cat(statistics, dim=1)


def _compute_channel_statistics(feature_map: Tensor) -> Tensor:
    """Return the spatial means, then standard deviations, of (n, c, h, w) as (n, 2c)."""
    mean = feature_map.mean(dim=(2, 3))
    variance = (feature_map * feature_map).mean(dim=(2, 3)) - mean * mean
    return torch.cat([mean, (variance.relu() + 1e-4).sqrt()], dim=1)


class EmbeddingNetwork(nn.Module):
    """A backbone with `feature_dim` output channels, and a linear projection to the embedding."""

    architecture = "ResNet-18"
    """The description in the model card."""

    def __init__(self, backbone: nn.Module, feature_dim: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.projection = nn.Linear(feature_dim, EMBEDDING_DIM, bias=False)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the feature map (n, feature_dim, h', w') and the embeddings (n, d)."""
        feature_map = self.backbone(standardize_images(images))
        return feature_map, self.projection(feature_map.mean(dim=(2, 3)))

    def compute_embedding_map(self, feature_map: Tensor) -> Tensor:
        """Return each position's contribution to the embedding, as (n, EMBEDDING_DIM, h', w')."""
        return nn.functional.conv2d(feature_map, self.projection.weight[:, :, None, None])


class FastEmbeddingNetwork(EmbeddingNetwork):
    """Four strided convolutions with global max pooling, which suits a feature of a few pixels."""

    architecture = "4 convolutions"

    def __init__(self) -> None:
        super().__init__(_create_convolutions(FAST_NETWORK_LAYERS), FAST_NETWORK_LAYERS[-1][1])

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        feature_map = self.backbone(standardize_images(images))
        return feature_map, self.projection(feature_map.amax(dim=(2, 3)))

    def compute_embedding_map(self, feature_map: Tensor) -> Tensor:
        """Only the position of each channel's maximum contributes."""
        is_maximum = feature_map >= feature_map.amax(dim=(2, 3), keepdim=True)
        return super().compute_embedding_map(feature_map * is_maximum)


class TextureEmbeddingNetwork(EmbeddingNetwork):
    """Five convolutions, and a skip connection from frozen texture features to the embedding.

    On small real data sets those features generalize better than layers trained from random
    weights. The network costs about eight times as much as FastEmbeddingNetwork.
    """

    architecture = "5 convolutions and MobileNetV3 textures"

    def __init__(self, texture_extractor: TextureExtractor) -> None:
        super().__init__(
            _create_convolutions(TEXTURE_NETWORK_LAYERS), TEXTURE_NETWORK_LAYERS[-1][1]
        )
        self.texture_extractor = texture_extractor
        self.skip_connection = nn.Sequential(
            nn.BatchNorm1d(TEXTURE_DIM, affine=False),
            nn.Dropout(0.3),
            nn.Linear(TEXTURE_DIM, EMBEDDING_DIM, bias=False),
        )
        self.texture_discriminant: Tensor = nn.Buffer(torch.zeros(TEXTURE_DIM, 0), persistent=False)
        """Projects texture features to additional embedding dimensions. Set after training."""

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        feature_map, embeddings = super().forward(images)
        textures = self.texture_extractor(images)
        embeddings = embeddings + 0.5 * self.skip_connection(textures)
        return feature_map, torch.cat([embeddings, textures @ self.texture_discriminant], dim=1)


def _create_convolutions(layer_shapes: tuple[tuple[int, int, int], ...]) -> nn.Sequential:
    layers: list[nn.Module] = []
    for input_channels, output_channels, stride in layer_shapes:
        layers += [
            nn.Conv2d(input_channels, output_channels, 3, stride, padding=1, bias=False),
            nn.BatchNorm2d(output_channels),
            nn.ReLU(inplace=True),
        ]
    return nn.Sequential(*layers)


def needs_texture_features(sample: FrameSample) -> bool:
    """Return whether `sample` is too small to train the small network from random weights."""
    weld_count = len(set(sample.weld_indices.tolist()))
    return weld_count < FAST_NETWORK_MIN_WELDS or len(sample.images) < FAST_NETWORK_MIN_FRAMES


def create_small_network(texture_extractor: TextureExtractor | None) -> EmbeddingNetwork:
    if texture_extractor is None:
        return FastEmbeddingNetwork()
    return TextureEmbeddingNetwork(texture_extractor)


class InferenceNetwork(nn.Module):
    """The module that is exported to ONNX."""

    def __init__(self, embedding_network: EmbeddingNetwork) -> None:
        super().__init__()
        self.embedding_network = embedding_network

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the embeddings and the embedding map."""
        feature_map, embeddings = self.embedding_network(images)
        return embeddings, self.embedding_network.compute_embedding_map(feature_map)
