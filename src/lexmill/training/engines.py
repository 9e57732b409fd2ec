"""What turns losses into updates: plain torch for one worker, DeepSpeed for several or for ZeRO.

Both show weights and optimiser state whole, whatever their sharding, so a checkpoint that one
wrote loads in the other, on any number of workers.
"""

import logging
from typing import Any

import torch
import torch.distributed as dist

from lexmill.tasks import hardware
from lexmill.tasks.base import Batch, Network, TrainableTask
from lexmill.training.settings import Training

Losses = dict[str, torch.Tensor]
_STATE_KEYS = {"adamw": ("exp_avg", "exp_avg_sq"), "adagrad": ("sum",)}


class _Objective(torch.nn.Module):
    """A task's loss as a module, which is what DeepSpeed wraps."""

    def __init__(self, task: TrainableTask, network: Network, dtype: torch.dtype) -> None:
        super().__init__()
        self.task, self.network, self.dtype = task, network, dtype

    def forward(self, batch: Batch) -> Losses:
        device = hardware.device()
        with torch.autocast(device.type, self.dtype, enabled=self.dtype != torch.float32):
            return self.task.loss(self.network, batch.to(device))


class Engine:
    rank, ranks = 0, 1

    def __init__(self, task: TrainableTask, network: Network, settings: Training) -> None:
        self.network, self.settings = network, settings
        self.state_keys = _STATE_KEYS[settings.optimizer]
        self.forward: Any = _Objective(task, network, hardware.dtype(settings.precision))
        self.forward.to(hardware.device())
        self.optimizer = _optimizer(network, settings)

    def backward(self, loss: torch.Tensor) -> None:
        """Adds this worker's share to the gradient."""
        torch.autograd.backward(loss)

    def step(self, learning_rate: float) -> float:
        """Updates the weights, and returns the gradient's norm before clipping."""
        self._set_rate(learning_rate)
        limit = self.settings.clip or float("inf")
        norm = torch.nn.utils.clip_grad_norm_(self.network.parameters(), limit, foreach=True)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return float(norm)

    def reduce(self, values: list[float], *, largest: bool = False) -> list[float]:
        """Each value's sum, or its largest, over the workers."""
        return values

    def weight(self, parameter: torch.Tensor) -> torch.Tensor:
        return parameter.detach()

    def state(self, parameter: torch.Tensor, key: str) -> torch.Tensor:
        """A parameter that never had a gradient has no state, which is the same as zeros."""
        state: torch.Tensor | None = self.optimizer.state.get(parameter, {}).get(key)
        return torch.zeros_like(parameter) if state is None else state

    def set_state(self, parameter: torch.Tensor, key: str, value: torch.Tensor) -> None:
        self.state(parameter, key).copy_(value)

    def set_step_count(self, steps: int) -> None:
        for state in self.optimizer.state.values():
            state["step"].fill_(steps)

    def _set_rate(self, learning_rate: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate


class DeepSpeedEngine(Engine):
    def __init__(self, task: TrainableTask, network: Network, settings: Training) -> None:
        super().__init__(task, network, settings)
        self.rank, self.ranks = dist.get_rank(), dist.get_world_size()
        self._deepspeed = _import_deepspeed()
        self.forward, wrapped, *_ = self._deepspeed.initialize(
            model=self.forward, optimizer=self.optimizer, config=deepspeed_config(settings)
        )
        self.optimizer = wrapped.optimizer if settings.zero else wrapped

    def backward(self, loss: torch.Tensor) -> None:
        self.forward.backward(loss * self.ranks)  # DeepSpeed averages, and the shares must add up

    def step(self, learning_rate: float) -> float:
        self._set_rate(learning_rate)
        self.forward.step()
        if self.settings.zero in (1, 2) and self.forward.global_steps == 1:
            # DeepSpeed links the optimiser's state to the parameters when only the first group
            # has any, and a checkpoint would miss the other's.
            self.forward.optimizer._relink_hp_params_optimizer_state()
        return float(self.forward.get_global_grad_norm() or 0)

    def reduce(self, values: list[float], *, largest: bool = False) -> list[float]:
        tensor = torch.tensor(values, dtype=torch.float64, device=hardware.device())
        dist.all_reduce(tensor, dist.ReduceOp.MAX if largest else dist.ReduceOp.SUM)
        return tensor.tolist()

    def weight(self, parameter: torch.Tensor) -> torch.Tensor:
        if self.settings.zero < 3:
            return parameter.detach()
        whole: torch.Tensor = self._deepspeed.utils.safe_get_full_fp32_param(parameter)
        return whole

    def state(self, parameter: torch.Tensor, key: str) -> torch.Tensor:
        if not self.settings.zero:
            return super().state(parameter, key)
        whole: torch.Tensor = self._deepspeed.utils.safe_get_full_optimizer_state(parameter, key)
        return whole

    def set_state(self, parameter: torch.Tensor, key: str, value: torch.Tensor) -> None:
        if self.settings.zero:
            value = value.to(hardware.device())
            self._deepspeed.utils.safe_set_full_optimizer_state(parameter, value, key)
        else:
            super().set_state(parameter, key, value)


def make_engine(task: TrainableTask, network: Network, settings: Training) -> Engine:
    return (DeepSpeedEngine if dist.is_initialized() else Engine)(task, network, settings)


def deepspeed_config(settings: Training) -> dict[str, Any]:
    return {
        # The loop makes the micro-batches and says when a step is due.
        "train_micro_batch_size_per_gpu": 1,
        "managed_gradient_accumulation": False,
        "gradient_clipping": settings.clip,
        "zero_optimization": {
            "stage": settings.zero,
            "overlap_comm": False,
            "reduce_bucket_size": 50_000_000,
        },
        "zero_allow_untested_optimizer": True,
    }


def _import_deepspeed() -> Any:
    import deepspeed

    deepspeed.utils.logger.setLevel(logging.ERROR)
    # On a CPU, DeepSpeed would compile an operator on first use: that takes half a minute, needs a
    # compiler, and if killed leaves a lock on which every later run waits. Gloo serves instead.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    return deepspeed


def _optimizer(network: Network, settings: Training) -> torch.optim.Optimizer:
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    groups: list[dict[str, Any]] = [
        {"params": [p for p in trained if p.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [p for p in trained if p.ndim <= 1], "weight_decay": 0.0},
    ]
    if settings.optimizer == "adagrad":
        # TensorFlow's starting value, which CTRL's learning rate was chosen for.
        return torch.optim.Adagrad(groups, settings.learning_rate, initial_accumulator_value=0.1)
    return torch.optim.AdamW(groups, settings.learning_rate, fused=True)
