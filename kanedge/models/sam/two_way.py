"""SAM's two-way transformer: tokens attend to the image, and the image attends to the tokens."""

import torch
from torch import Tensor, nn

from kanedge.layers import FloatModule

_HEADS = 4
_PROMPT_TOKENS = 3
_FREQUENCIES = 16


class _Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.value, self.out = (nn.Linear(width, width) for _ in range(3))
        self.key = nn.Linear(width, width, bias=False)
        self.norm = nn.LayerNorm(width)
        self.head_width = width // _HEADS
        self.scale = self.head_width**-0.5

    def forward(self, x: Tensor, asking: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """`x` with what it gathered added. `asking` and `keys` carry positions too."""
        query, key, value = (
            part.reshape(-1, int(part.shape[1]), _HEADS, self.head_width).transpose(1, 2)
            for part in (self.query(asking) * self.scale, self.key(keys), self.value(values))
        )
        gathered = (query @ key.transpose(2, 3)).softmax(3) @ value
        return self.norm(x + self.out(gathered.transpose(1, 2).flatten(2)))


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.among_tokens, self.to_image, self.to_tokens = (_Attention(width) for _ in range(3))
        self.mlp = nn.Sequential(
            nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor, image: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
        tokens = self.among_tokens(tokens, tokens, tokens, tokens)
        tokens = self.to_image(tokens, tokens, image + places, image)
        tokens = self.norm(tokens + self.mlp(tokens))
        return tokens, self.to_tokens(image, image + places, tokens, tokens)


class TwoWayDecoder(FloatModule):
    """Image and prompt embeddings (N, C, h, w) to (N, 1 + h * w, C): the output token, then cells.

    Learned queries read the prompt's embedding into a fixed number of tokens, so that any number
    of clicks costs the same.
    """

    frequencies: Tensor

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.register_buffer("frequencies", 2 * torch.pi * torch.randn(2, _FREQUENCIES))
        self.place = nn.Linear(2 * _FREQUENCIES, width)
        self.queries = nn.Parameter(torch.randn(1, 1 + _PROMPT_TOKENS, width))
        self.read_prompt, self.final = _Attention(width), _Attention(width)
        self.blocks = nn.ModuleList(_Block(width) for _ in range(depth))

    def _places(self, height: int, width: int) -> Tensor:
        y, x = ((torch.arange(n).to(self.frequencies) + 0.5) / n for n in (height, width))
        angles = y[:, None, None] * self.frequencies[0] + x[:, None] * self.frequencies[1]
        return self.place(torch.cat([angles.sin(), angles.cos()], 2).flatten(0, 1))

    def forward(self, image: Tensor, prompt: Tensor) -> Tensor:
        places = self._places(int(image.shape[2]), int(image.shape[3]))
        image, prompt = (cells.flatten(2).transpose(1, 2) for cells in (image, prompt))
        tokens = self.read_prompt(self.queries, self.queries, prompt + places, prompt + places)
        image = image + prompt
        for block in self.blocks:
            tokens, image = block(tokens, image, places)
        token = self.final(tokens[:, :1], tokens[:, :1], image + places, image)
        return torch.cat([token, image], 1)


class Cells(FloatModule):
    """The decoder's image cells, laid out again as `like` is."""

    def forward(self, tokens: Tensor, like: Tensor) -> Tensor:
        return tokens[:, 1:].transpose(1, 2).reshape(-1, *map(int, like.shape[1:]))
