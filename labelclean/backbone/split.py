"""Cutting any timm model into a frozen trunk, which runs once, and a tail that learns."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx, nn

from labelclean.backbone import classtoken
from labelclean.backbone.model import Backbone, Normalise

DEPTHS = 4  # how many depths of the trunk are pooled into extra features


class Whole(nn.Module):
    """uint8 pixels to pooled features. Parameter names are the model's, behind `model.`."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.normalise = Normalise(backbone.config)
        self.model = backbone.model

    def forward(self, pixels: Tensor) -> Tensor:
        return self.model.forward_head(self.model.forward_features(self.normalise(pixels)), pre_logits=True)


@dataclass
class Split:
    """Both parts share their parameters with the model that they were cut from."""

    trunk: nn.Module  # pixels -> (the tail's input, outputs of some earlier blocks)
    tail: nn.Module  # -> pooled features
    tuned_blocks: int  # 0 if the model cannot be cut: the trunk is then all of it
    channels_first: bool

    def pool(self, outputs: Iterable[Tensor]) -> list[Tensor]:
        """The mean over positions of each output and, of a row of tokens, the first token too."""
        pooled = []
        for output in outputs:
            if output.ndim == 3:
                pooled += [output[:, 0], output[:, 1:].mean(1)]
            elif output.ndim == 4:
                pooled.append(output.mean((2, 3) if self.channels_first else (1, 2)))
        return pooled


class _Uncut(nn.Module):
    def __init__(self, whole: Whole) -> None:
        super().__init__()
        self.whole = whole

    def forward(self, pixels: Tensor) -> tuple[Tensor, list[Tensor]]:
        return self.whole(pixels), []


class _BlockTracer(fx.Tracer):
    """Opens containers and stages, and takes everything else as one step."""

    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return not (isinstance(m, nn.Sequential) or hasattr(m, "blocks"))


def _blocks(whole: Whole, nodes: list[fx.Node]) -> list[int]:
    """Positions of the numbered, composite modules whose input is all that later steps need."""
    position = {node: at for at, node in enumerate(nodes)}
    found, live = [], {nodes[0]}  # what depends on the pixels, and is still to be used
    for at, node in enumerate(nodes):
        if node.op == "call_module" and str(node.target)[-1].isdigit() and live == set(node.args[:1]):
            module = whole.get_submodule(str(node.target))
            if len(list(module.children())) > 2 and any(True for _ in module.parameters()):
                found.append(at)
        if live.intersection(node.all_input_nodes):
            live = {held for held in (*live, node) if any(position[user] > at for user in held.users)}
    return found


def split(backbone: Backbone, tuned_blocks: int) -> Split:
    """Cut before the last `tuned_blocks` blocks."""
    whole = Whole(backbone)
    channels_first = getattr(backbone.model, "output_fmt", "NCHW") == "NCHW"
    try:
        nodes = list(_BlockTracer().trace(whole).nodes)
    except Exception:  # tracing runs the model's own code, which can fail in any way
        nodes = []
    blocks = _blocks(whole, nodes) if nodes else []
    if not blocks:
        return Split(_Uncut(whole), nn.Identity(), 0, channels_first)
    tuned_blocks = min(tuned_blocks, len(blocks))
    cut = blocks[-tuned_blocks]
    boundary: Any = nodes[cut].args[0]
    depths = sorted({min(blocks[min(len(blocks) * (d + 1) // DEPTHS, len(blocks) - 1)], cut) for d in range(DEPTHS)})

    front, copies = fx.Graph(), dict[Any, fx.Node]()
    for node in nodes[:cut]:
        copies[node] = front.node_copy(node, copies.__getitem__)
    handed, tapped = copies[boundary], [copies[nodes[at].args[0]] for at in depths]

    tail: nn.Module
    if tuned_blocks == 1 and classtoken.fits(backbone.model):
        handed = front.call_function(classtoken.prepare, (handed, backbone.model.blocks[-1].norm1.eps))
        tail = classtoken.ClassTokenTail(backbone.model)
    else:
        back = fx.Graph()
        copies = {boundary: back.placeholder("activations")}

        def copy(node: fx.Node) -> fx.Node:  # with the constants that it needs from before the cut, such as rotations
            if node not in copies:
                copies[node] = back.node_copy(node, copy)
            return copies[node]

        for node in nodes[cut:]:
            copy(node)
        tail = fx.GraphModule(whole, back)
    front.output((handed, tapped))
    return Split(fx.GraphModule(whole, front).eval(), tail.eval(), tuned_blocks, channels_first)


def pack(activations: Tensor) -> tuple[Tensor, Tensor]:
    """Activations as int8 with a scale for each run along the last axis: a quarter of float32's room."""
    last = -1 if activations.ndim < 4 else (-2, -1)
    scale = activations.abs().amax(last, keepdim=True).float().clamp_min(1e-20) / 127
    return (activations / scale).round_().to(torch.int8), scale


def unpack(packed: Tensor, scale: Tensor, dtype: torch.dtype) -> Tensor:
    return packed.to(dtype).mul_(scale.to(dtype))
