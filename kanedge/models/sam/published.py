"""A published SAM, such as facebook/sam-vit-base or MedSAM, as the trunk of a `BayesSAM`."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from kanedge.errors import require_extra
from kanedge.models.sam.bayes import BayesSAM
from kanedge.tasks.prompted.prompts import NO_CLICK


def _box(plane: Tensor) -> Tensor:
    ys, xs = ((plane > 0).any(axis).nonzero()[:, 0] for axis in (1, 0))
    return torch.stack([xs[0], ys[0], xs[-1], ys[-1]]).to(plane)[None, None]


def _clicks(plane: Tensor) -> tuple[Tensor | None, Tensor | None]:
    """The tips of the cones that stand for clicks, and 1 for each that is inside the lesion."""
    cones = (255 * plane - NO_CLICK).round()
    height = cones.abs()
    # The tiny slope leaves one tip where two pixels are equally near a click.
    height = height + torch.linspace(0, 0.4, height.numel()).to(height).view_as(height)
    tips = (height == F.max_pool2d(height[None], 3, 1, 1)[0]) & (height > 100)
    if not tips.any():
        return None, None
    return tips.nonzero().flip(1).to(plane)[None, None], (cones[tips] > 0).long()[None, None]


class PublishedSAM(BayesSAM):
    """It takes views in 0..1, and reads the box and the clicks back from their planes."""

    stride = 16
    compiles = False

    def __init__(
        self,
        classes: int,
        config: dict[str, Any] | None = None,
        mean: Sequence[float] = (0, 0, 0),
        std: Sequence[float] = (1, 1, 1),
        token: int = 0,
        channels: int = 32,
    ) -> None:
        """`token` says which of SAM's mask tokens it is."""
        require_extra("sam", "A published SAM")
        from transformers import SamConfig, SamModel

        sam = SamModel(SamConfig.from_dict(dict(config or {})))
        width = sam.config.mask_decoder_config.hidden_size
        super().__init__(classes, width, width // 4, channels, nn.GELU())
        for replaced in ("upscale_conv2", "output_hypernetworks_mlps", "iou_prediction_head"):
            delattr(sam.mask_decoder, replaced)
        self.sam: Any = sam
        self.mean, self.std, self.token = mean, std, token

    @torch.no_grad()
    def copy_head(self, decoder: Any, token: int) -> None:
        """Take one mask token's hypernetwork, and the last upscaling, from SAM's own decoder."""
        mlp, ours = decoder.output_hypernetworks_mlps[token], self.head.hypernetwork
        pairs = zip(
            (ours.hidden[0], ours.hidden[2], ours.out),
            (mlp.proj_in, *mlp.layers, mlp.proj_out),
            strict=True,
        )
        for layer, published in pairs:
            layer.load_state_dict(published.state_dict())
        # A 2x2 transposed convolution of stride 2 is a 1x1 convolution and a pixel shuffle.
        weight, bias = decoder.upscale_conv2.weight, decoder.upscale_conv2.bias
        self.last.load_state_dict(
            {"weight": weight.flatten(1).T[..., None, None], "bias": bias.repeat_interleave(4)}
        )
        self.token = token

    def decode(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """One view (3, H, W) to all of SAM's mask tokens, and the features that they share."""
        sam, decoder = self.sam, self.sam.mask_decoder
        mean, std = (torch.tensor(value).to(x).view(3, 1, 1) for value in (self.mean, self.std))
        image = sam.vision_encoder(((x[:1] - mean) / std)[None])[0]
        sparse, dense = sam.prompt_encoder(*_clicks(x[2]), _box(x[1]), None)
        learned = torch.cat([decoder.iou_token.weight, decoder.mask_tokens.weight])
        tokens, cells = decoder.transformer(
            point_embeddings=torch.cat([learned[None, None], sparse], 2),
            image_embeddings=image + dense,
            image_positional_embeddings=sam.get_image_wide_positional_embeddings(),
            attention_similarity=None,
        )
        features = decoder.upscale_conv1(cells.transpose(2, 3).reshape(image.shape))
        return tokens[:, 0, 1 : len(learned)], F.gelu(decoder.upscale_layer_norm(features))

    def trunk(self, x: Tensor) -> tuple[Tensor, Tensor]:
        tokens, features = map(torch.cat, zip(*map(self.decode, x), strict=True))
        return tokens[:, self.token, None], features
