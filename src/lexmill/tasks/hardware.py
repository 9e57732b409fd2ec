"""The device and the number format that a model runs in."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

from lexmill.runtime.settings import Precision

_PRODUCTS = {torch.ops.aten.mm.default, torch.ops.aten.addmm.default, torch.ops.aten.bmm.default}


def device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device("cpu")


def dtype(precision: Precision) -> torch.dtype:
    """`auto` is bf16 where the hardware has it. Emulated, it is five times slower than fp32."""
    if precision == "auto":
        precision = "bf16" if _has_bf16() else "fp32"
    return {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}[precision]


def emulating(*dtypes: torch.dtype) -> AbstractContextManager[object]:
    """Where a CPU lacks these formats, matrices are multiplied in fp32 and rounded afterwards.

    Torch's own emulation takes 200 times as long for the products of a backward pass.
    """
    lacking = set(dtypes) - {torch.float32, torch.bfloat16 if _has_bf16() else None}
    if not lacking or device().type != "cpu":
        return nullcontext()
    return _ProductsInFp32()  # type: ignore[no-untyped-call]


@contextmanager
def learning_in(dtype: torch.dtype) -> Iterator[None]:
    """On a CPU, the backward pass of fused attention in bf16 takes 2 to 7 times the plain one's."""
    if dtype != torch.bfloat16 or device().type != "cpu" or not _has_bf16():
        yield
        return
    switch = torch.backends.cuda  # it counts for a CPU too
    before = switch.fp16_bf16_reduction_math_sdp_allowed()
    switch.allow_fp16_bf16_reduction_math_sdp(True)
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        switch.allow_fp16_bf16_reduction_math_sdp(before)


class _ProductsInFp32(TorchDispatchMode):
    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op not in _PRODUCTS:
            return op(*args, **kwargs or {})
        return op(*(matrix.float() for matrix in args), **kwargs or {}).to(args[-1].dtype)


def _has_bf16() -> bool:
    if torch.cuda.is_available():
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())


def keep_freed_memory(network: torch.nn.Module) -> None:
    """Stops glibc from handing large tensors back to the kernel, only to fault them in again.

    The holes in the heap cost memory, so a network that fills much of the machine goes without.
    """
    if platform.libc_ver()[0] != "glibc" or "MALLOC_MMAP_MAX_" in os.environ:
        return
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if 10 * sum(parameter.nbytes for parameter in network.parameters()) < memory:
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, 2**31 - 1)


def norm(tensors: list[torch.Tensor]) -> float:
    """Of all the tensors as one vector."""
    if tensors[0].is_cuda:
        return float(torch.nn.utils.get_total_norm(tensors))
    # On a CPU, BLAS takes a fraction of the time of torch's own norm.
    flat = (tensor.flatten() for tensor in tensors)
    pieces = (piece.float() for tensor in flat for piece in tensor.split(1 << 22))
    return float(sum(float(piece @ piece) for piece in pieces) ** 0.5)
