"""The processes that train together under torchrun. A lone process is a group of one."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, distributed, nn


@dataclass(frozen=True)
class ProcessGroup:
    rank: int
    size: int
    device: torch.device

    @property
    def leads(self) -> bool:
        """Only the leader reports progress and touches files."""
        return self.rank == 0

    @property
    def has_bfloat16(self) -> bool:
        if self.device.type == "cuda":
            return torch.cuda.is_bf16_supported(including_emulation=False)
        capabilities = torch.cpu.get_capabilities()
        return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))

    def from_leader(self, value: Any) -> Any:
        box = [value]
        if self.size > 1:
            distributed.broadcast_object_list(box)
        return box[0]

    def pool(self, parameters: Sequence[nn.Parameter], numbers: Sequence[float]) -> list[float]:
        """Add up everyone's gradients, in place, and everyone's numbers, in one exchange."""
        if self.size == 1:
            return list(numbers)
        parts: list[Tensor] = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
        parts.append(torch.tensor(numbers, device=self.device))
        total = torch.cat([part.flatten() for part in parts])
        distributed.all_reduce(total)
        *gradients, pooled = total.split([part.numel() for part in parts])
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = gradient.view_as(parameter)
        return pooled.tolist()


@contextmanager
def join_processes() -> Iterator[ProcessGroup]:
    has_gpu = torch.cuda.is_available()
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0))) if has_gpu else torch.device("cpu")
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield ProcessGroup(0, 1, device)
        return
    if has_gpu:
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if has_gpu else "gloo")
    try:
        yield ProcessGroup(distributed.get_rank(), distributed.get_world_size(), device)
    finally:
        distributed.destroy_process_group()
