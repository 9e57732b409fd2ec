"""Takes a padded batch through a transformer's layers as one row of its real tokens.

The embeddings and the head still see the padded batch, so positions and pooling stay the model's
own. Only attention needs to know where the examples end.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn
from torch._compile import _disable_dynamo

# Attention pads again, but only examples of like length together.
BUCKET_RATIO = 0.7
_NAME = "packed"
# Their layers share no weights, and list the query, the key and the value first.
_LIKE_BERT = {"bert", "camembert", "distilbert", "electra", "roberta", "xlm-roberta"}


@dataclass(frozen=True)
class Packing:
    shape: tuple[int, int]
    buckets: list[tuple[int, int]]  # runs of `order`: how many examples, and their width
    real: Tensor  # (tokens,): each one's place in the flattened padded batch
    starts: Tensor  # (examples + 1,): where each starts in the packed row
    order: Tensor  # (examples,): the longest first
    spread: Tensor  # for each place in the buckets, its token; for padding, the example's last
    gather: Tensor  # for each token, its place in the buckets
    read: Tensor  # (examples,): the one token of each that a head reads; by default its first

    @classmethod
    def of(cls, lengths: Sequence[int]) -> "Packing":
        sizes = np.array(lengths)
        order, starts = np.argsort(-sizes, kind="stable"), np.cumsum([0, *lengths])
        widths = np.zeros_like(sizes)
        width = sizes.max()
        for example in order:
            if sizes[example] < BUCKET_RATIO * width:
                width = sizes[example]
            widths[example] = width
        buckets = [(len(list(run)), int(width)) for width, run in itertools.groupby(widths[order])]
        spread = np.concatenate(
            [starts[e] + np.arange(widths[e]).clip(max=sizes[e] - 1) for e in order]
        )
        _, gather = np.unique(spread, return_index=True)
        real = np.flatnonzero(np.arange(sizes.max()) < sizes[:, None])
        places = (real, starts.astype(np.int32), order, spread, gather, starts[:-1])
        return cls((len(sizes), int(sizes.max())), buckets, *map(torch.from_numpy, places))

    def reading(self, places: Tensor) -> "Packing":
        return replace(self, read=self.starts[:-1] + places)

    def to(self, device: torch.device) -> "Packing":
        moved: Any = {k: v.to(device) for k, v in vars(self).items() if isinstance(v, Tensor)}
        return replace(self, **moved)

    def pack(self, states: Tensor) -> Tensor:
        """From (examples or 1, width, size) to (1, tokens, size)."""
        return states.expand(*self.shape, -1).flatten(0, 1).index_select(0, self.real)[None]

    def unpack(self, states: Tensor) -> Tensor:
        padded = states.new_zeros(self.shape[0] * self.shape[1], states.shape[-1])
        return padded.index_copy(0, self.real, states[0]).view(*self.shape, -1)


def layer_stacks(module: nn.Module) -> list[nn.ModuleList]:
    """The lists of a transformer's layers: an encoder's, a decoder's, or both."""
    if isinstance(module, nn.ModuleList):
        return [module] if len(module) and any(True for _ in module[0].children()) else []
    return [stack for child in module.children() for stack in layer_stacks(child)]


def enable(network: Any) -> bool:
    """Lets the network take `packing=`, if a trial shows that its results stay the same."""
    stacks, config = layer_stacks(network.base_model), network.config
    if len(stacks) != 1 or config._attn_implementation != "sdpa" or getattr(config, "layerdrop", 0):
        return False
    transformers.AttentionInterface.register(_NAME, _attention)
    transformers.AttentionMaskInterface.register(_NAME, transformers.masking_utils.sdpa_mask)
    (layers,) = stacks
    hooks = [
        layers[0].register_forward_pre_hook(_pack_states, with_kwargs=True),
        *(layer.register_forward_pre_hook(_pack_positions, with_kwargs=True) for layer in layers),
        layers[-1].register_forward_hook(_unpack_states, with_kwargs=True),
    ]
    network.set_attn_implementation(_NAME)
    if config._attn_implementation == _NAME and _changes_nothing(network, 2):
        return True
    for hook in hooks:
        hook.remove()
    network.set_attn_implementation("sdpa")
    return False


def skip_unread_tokens(network: Any) -> None:
    """For a head that reads one token of each example, which `Packing.read` names.

    The last layer then needs nothing of the other tokens but their keys and values.
    """
    if not network.packs or network.config.model_type not in _LIKE_BERT:
        return
    last = layer_stacks(network.base_model)[0][-1]
    linears = [module for module in last.modules() if isinstance(module, nn.Linear)]
    current: Any = None

    def note(_: nn.Module, args: Any, kwargs: dict[str, Any]) -> None:
        nonlocal current
        current = kwargs.get("packing")

    def take(_: nn.Module, args: tuple[Tensor]) -> Tensor | None:
        return args[0].index_select(1, current.read) if current else None

    def put_back(_: nn.Module, args: Any, output: Tensor) -> Tensor | None:
        if not current:
            return None
        whole = output.new_zeros(1, len(current.real), output.shape[-1])
        return whole.index_copy_(1, current.read, output)

    hooks = [last.register_forward_pre_hook(note, with_kwargs=True)]
    for linear in linears[:1] + linears[3:]:
        hooks += [linear.register_forward_pre_hook(take), linear.register_forward_hook(put_back)]
    width = 1 if network is network.base_model else 2  # the first token's state, or logits
    if not _changes_nothing(network, width):
        for hook in hooks:
            hook.remove()


@torch.no_grad()
def _changes_nothing(network: Any, width: int) -> bool:
    """In the first `width` tokens, or logits, of each example."""
    lengths = [2, 5, 4]
    real = torch.arange(5) < torch.tensor(lengths)[:, None]
    padding = getattr(network.config, "pad_token_id", None) or 0
    ids = torch.arange(5, 20).view(3, 5).masked_fill(~real, padding)
    inputs = {"input_ids": ids, "attention_mask": real.long()}
    try:
        padded = network(**inputs, use_cache=False)[0][:, :width]
        packed = network(**inputs, use_cache=False, packing=Packing.of(lengths))[0][:, :width]
    except (AttributeError, IndexError, RuntimeError, TypeError, ValueError):
        return False
    tolerance = 1e-4 if padded.dtype == torch.float32 else 3e-2
    return bool((packed - padded).abs().max() <= tolerance * padded.abs().max())


def _pack_states(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if not (packing := kwargs.get("packing")):
        return None
    if args:
        return (packing.pack(args[0]), *args[1:]), kwargs
    return args, kwargs | {"hidden_states": packing.pack(kwargs["hidden_states"])}


def _pack_positions(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    packing, rotations = kwargs.get("packing"), kwargs.get("position_embeddings")
    if not packing or rotations is None:
        return None
    return args, kwargs | {"position_embeddings": tuple(map(packing.pack, rotations))}


def _unpack_states(_: nn.Module, args: Any, kwargs: dict[str, Any], output: Any) -> Any:
    if not (packing := kwargs.get("packing")):
        return None
    if isinstance(output, tuple):
        return packing.unpack(output[0]), *output[1:]
    return packing.unpack(output)


def _attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    packing: Packing | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    """From (1, heads, tokens, size) to (1, tokens, heads, size). The mask is the padded batch's."""
    if packing is None:
        return _sdpa(module, query, key, value, attention_mask, **options), None
    flat = [states[0].transpose(0, 1) for states in (query, key, value)]
    if attention_mask is None and not options.get("dropout") and _can_flash(query, value):
        return _flash(module, flat, packing, options.get("scaling"))[None], None
    return _in_buckets(module, flat, attention_mask, packing, options)[None], None


def _sdpa(*args: Any, **options: Any) -> Tensor:
    output: Tensor = transformers.AttentionInterface()["sdpa"](*args, **options)[0]
    return output


def _can_flash(query: Tensor, value: Tensor) -> bool:
    """The kernel takes 16 bits, heads of certain sizes, and an Ampere GPU or a later one."""
    size = query.shape[-1]
    fits = size == value.shape[-1] <= 256 and size % 8 == 0 and value.dtype != torch.float32
    return fits and value.is_cuda and torch.cuda.get_device_capability()[0] >= 8


def _flash(module: Any, flat: list[Tensor], packing: Packing, scale: float | None) -> Tensor:
    from torch.nn.attention.varlen import varlen_attn

    query, key, value = (states.to(flat[2].dtype) for states in flat)
    if (shared := query.shape[1] // key.shape[1]) > 1:
        key, value = key.repeat_interleave(shared, 1), value.repeat_interleave(shared, 1)
    starts, width, window = packing.starts, packing.shape[1], (-1, 0 if module.is_causal else -1)
    output: Any = varlen_attn(
        query, key, value, starts, starts, width, width, scale=scale, window_size=window
    )
    return output  # type: ignore[no-any-return]


@_disable_dynamo  # as torch.compiler.disable, which takes a second to import
def _in_buckets(
    module: Any, flat: list[Tensor], mask: Tensor | None, packing: Packing, options: dict[str, Any]
) -> Tensor:
    sizes = [count * width for count, width in packing.buckets]
    parts = zip(*(t.index_select(0, packing.spread).split(sizes) for t in flat), strict=True)
    members = packing.order.split([count for count, _ in packing.buckets])
    outputs = []
    for (count, width), rows, part in zip(packing.buckets, members, parts, strict=True):
        padded = [states.unflatten(0, (count, width)).transpose(1, 2) for states in part]
        own = None if mask is None else mask[:, :, :width, :width][rows]
        outputs.append(_sdpa(module, *padded, own, **options).flatten(0, 1))
    return torch.cat(outputs).index_select(0, packing.gather)
