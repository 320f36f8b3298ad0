"""A SAM's decoder and head, with their constants multiplied out for inference.

One side of each attention has only a few tokens. So the projections of the other side, which cost
most, can be applied to those tokens instead. That is exact, and needs a third of the nodes.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from kanedge.models.sam.bayes import BayesHead
from kanedge.models.sam.two_way import TwoWayDecoder


class _Attention(nn.Module):
    """On rows (N, width)."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        weights, self.norm = layer.state_dict(), layer.get_submodule("norm")
        width, size = len(weights["key.weight"]), getattr(layer, "head_width")  # noqa: B009
        query, key, value = (
            weights[f"{n}.weight"].view(-1, size, width) for n in ("query", "key", "value")
        )
        out = weights["out.weight"].T.reshape(-1, size, width)
        self.width, self.heads = width, len(key)
        # For each head: a score is asking @ pairing @ key + favour @ key.
        self.pairing = query.mT @ key * size**-0.5
        self.favour = weights["query.bias"].view(-1, 1, size) @ key * size**-0.5
        self.passing = value.mT @ out
        self.bias = weights["out.weight"] @ weights["value.bias"] + weights["out.bias"]


class _FewQueries(_Attention):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__(layer)
        self.pairing, self.favour = self.pairing.mT.flatten(0, 1), self.favour.flatten()
        self.passing = self.passing.flatten(0, 1)

    def forward(self, tokens: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        asked = F.linear(tokens, self.pairing, self.favour).reshape(1, 1, -1, self.width)
        # With four axes, OpenVINO sees that this is attention.
        keys, values = (rows.reshape(1, 1, -1, self.width) for rows in (keys, values))
        gathered = (asked @ keys.transpose(2, 3)).softmax(3) @ values
        gathered = gathered.reshape(-1, self.heads * self.width)
        return self.norm(torch.addmm(tokens + self.bias, gathered, self.passing))


class _FewKeys(_Attention):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__(layer)
        self.pairing, self.favour = self.pairing.mT.contiguous(), self.favour.mT.contiguous()

    def forward(self, cells: Tensor, asking: Tensor, tokens: Tensor) -> Tensor:
        count = int(tokens.shape[0])
        keys = (tokens @ self.pairing).reshape(-1, self.width)
        values = (tokens @ self.passing + self.bias / self.heads).reshape(-1, self.width)
        scores = keys @ asking.T + (tokens @ self.favour).reshape(-1, 1)
        shares = scores.reshape(self.heads, count, -1).softmax(1).flatten(0, 1)
        return self.norm(cells + shares.T @ values)


class _Block(nn.Module):
    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        part = block.get_submodule
        self.among_tokens, self.to_image = (
            _FewQueries(part("among_tokens")),
            _FewQueries(part("to_image")),
        )
        self.to_tokens, self.mlp, self.norm = _FewKeys(part("to_tokens")), part("mlp"), part("norm")

    def forward(self, tokens: Tensor, cells: Tensor, placed: Tensor) -> tuple[Tensor, Tensor]:
        tokens = self.to_image(self.among_tokens(tokens, tokens, tokens), placed, cells)
        # With two axes, OpenVINO 2026.5 crashes as it fuses the MLP.
        tokens = self.norm(tokens + self.mlp(tokens[None])[0])
        return tokens, self.to_tokens(cells, placed, tokens)


class _Decoder(nn.Module):
    def __init__(self, decoder: TwoWayDecoder, height: int, width: int) -> None:
        super().__init__()
        self.places, self.queries = decoder._places(height, width), decoder.queries.data[0]
        self.read_prompt, self.final = _FewQueries(decoder.read_prompt), _FewQueries(decoder.final)
        self.blocks = nn.ModuleList(map(_Block, decoder.blocks))

    def forward(self, image: Tensor, prompt: Tensor) -> Tensor:
        cells, prompt = (x.permute(0, 2, 3, 1).reshape(self.places.shape) for x in (image, prompt))
        placed, cells = prompt + self.places, cells + prompt
        tokens = self.read_prompt(self.queries, placed, placed)
        for block in self.blocks:
            tokens, cells = block(tokens, cells, cells + self.places)
        return torch.cat([self.final(tokens[:1], cells + self.places, cells), cells])[None]


class _Head(nn.Module):
    """Every plane is a weighted sum of the maps, so one matrix product gives them all."""

    def __init__(self, head: BayesHead) -> None:
        super().__init__()
        self.head, channels = head, len(head.sigma)
        self.has_splines = bool(head.hypernetwork.residual.weight.any())
        self.fixed = F.pad(head.sigma.diag(), (0, 0, 2, int(head.ood is not None)))
        self.lesion, self.last = torch.eye(len(self.fixed))[:, [1, -1]].split(1, 1)
        self.channels = channels

    def forward(self, tokens: Tensor, maps: Tensor) -> Tensor:
        token, network = tokens[:, 0], self.head.hypernetwork
        weights = network(token) if self.has_splines else network.frozen_part(token)
        mixing, rows = self.fixed + self.lesion * weights, maps.reshape(self.channels, -1)
        ood = self.head.ood
        planes = torch.addmm(self.last * ood(token), mixing, rows) if ood else mixing @ rows
        return planes.reshape(1, -1, *map(int, maps.shape[2:]))


def folded(module: nn.Module, shape: torch.Size) -> nn.Module | None:
    """A quicker module that gives the same, if there is one. `shape` is of its first input."""
    if isinstance(module, TwoWayDecoder):
        return _Decoder(module, *shape[2:]).eval()
    return _Head(module).eval() if isinstance(module, BayesHead) else None
