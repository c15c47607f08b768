"""A vision transformer's last block, computed for the class token alone.

The classifier reads only that token. With one query, the key and value projections can move from the
tokens to the query and to the attention's result, so the same output costs about a hundredth of the
block's arithmetic. That is what makes fine-tuning it affordable on a CPU.
"""

from typing import Any

import torch
from timm.layers import Attention
from timm.models.vision_transformer import Block, VisionTransformer
from torch import Tensor, nn
from torch.nn.functional import layer_norm, linear


def fits(model: Any) -> bool:
    if type(model) is not VisionTransformer or model.global_pool != "token" or model.attn_pool is not None:
        return False
    block: Any = model.blocks[-1]
    if type(block) is not Block or type(block.attn) is not Attention or not isinstance(block.norm1, nn.LayerNorm):
        return False
    extras = (getattr(block.attn, name, None) for name in ("q_norm", "k_norm", "norm", "gate"))
    return block.norm1.bias is not None and all(part is None or isinstance(part, nn.Identity) for part in extras)


def prepare(tokens: Tensor, eps: float) -> Tensor:
    """The part with nothing to learn: the raw class token, followed by all tokens standardised."""
    return torch.cat([tokens[:, :1], layer_norm(tokens, tokens.shape[-1:], eps=eps)], 1)


class ClassTokenTail(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.block, self.norm, self.fc_norm = model.blocks[-1], model.norm, model.fc_norm

    def forward(self, prepared: Tensor) -> Tensor:
        block, attention = self.block, self.block.attn
        gain, shift = block.norm1.weight, block.norm1.bias
        heads, width = attention.num_heads, attention.head_dim
        to_query, to_key, to_value = attention.qkv.weight.view(3, heads, width, -1)
        bias = attention.qkv.bias if attention.qkv.bias is not None else gain.new_zeros(3 * heads * width)
        query_bias, _, value_bias = bias.chunk(3)

        query = linear(prepared[:, 1] * gain + shift, to_query.flatten(0, 1), query_bias) * attention.scale
        # The key's bias and the norm's shift add the same to every score, and so cancel in the softmax.
        probe = torch.einsum("bhw,hwd->bhd", query.view(-1, heads, width), to_key) * gain
        scores = prepared @ probe.to(prepared.dtype).mT
        scores[:, 0] = -torch.inf  # the raw class token is not attended to; masking it saves a copy of the rest
        mixed = (scores.mT.softmax(-1).to(prepared.dtype) @ prepared) * gain + shift
        value = torch.einsum("bhd,hwd->bhw", mixed, to_value).flatten(1) + value_bias

        token = prepared[:, 0] + block.ls1(attention.proj(value))
        token = token + block.ls2(block.mlp(block.norm2(token)))
        return self.fc_norm(self.norm(token))
