"""What turns losses into updates: plain torch for one worker, DeepSpeed for several or for ZeRO.

Both show weights and optimiser state whole, whatever their sharding, so a checkpoint that one
wrote loads in the other, on any number of workers.
"""

import math
from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed as dist
import yaml

from lexmill.runtime.errors import UserError
from lexmill.tasks import hardware
from lexmill.tasks.base import Batch, Losses, Network, TrainableTask
from lexmill.training.networks import parameter_groups
from lexmill.training.settings import Training

FP16_SCALE = 2.0**16
BUCKET_SIZE = 50_000_000
_STATE_KEYS = {
    "adamw": ("exp_avg", "exp_avg_sq"),
    "adagrad": ("sum",),
    "adadelta": ("square_avg", "acc_delta"),
}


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
        self.objective = _Objective(task, network, hardware.dtype(settings.precision))
        self.forward: Any = self.objective.to(hardware.device())
        self.trained = {name: p for name, p in network.named_parameters() if p.requires_grad}
        self.optimizer = _optimizer(parameter_groups(network, settings), settings)
        self.loss_scale = 1.0
        if settings.precision == "fp16":
            # Undone before a gradient is stored, so DeepSpeed sees no scale, and we can save it.
            self.loss_scale = FP16_SCALE
            for parameter in self.trained.values():
                parameter.register_hook(lambda gradient: gradient / self.loss_scale)

    def backward(self, loss: torch.Tensor) -> None:
        """Adds this worker's share to the gradient."""
        torch.autograd.backward(loss * self.loss_scale)

    def step(self, learning_rate: float) -> float:
        """Returns the gradient's norm before clipping, and updates the weights if it is finite."""
        self._set_rate(learning_rate)
        for parameter in self.trained.values():
            if parameter.grad is None:  # as under ZeRO, an unused part still moves and decays
                parameter.grad = torch.zeros_like(parameter)
        gradients: Any = [parameter.grad for parameter in self.trained.values()]
        norm = hardware.norm(gradients)
        if math.isfinite(norm):
            if 0 < self.settings.clip < norm:
                torch._foreach_mul_(gradients, self.settings.clip / (norm + 1e-6))
            self.optimizer.step()
        self.optimizer.zero_grad()
        return norm

    def reduce(self, values: list[Any]) -> list[Any]:
        """Each value's sum over the workers."""
        return values

    def total(self, tensor: torch.Tensor) -> torch.Tensor:
        """`reduce` for a tensor, in place."""
        return tensor

    def weights(self) -> Iterator[tuple[str, torch.Tensor]]:
        """The trained ones. Every rank must go through them."""
        return ((name, self.weight(parameter)) for name, parameter in self.trained.items())

    def weight(self, parameter: torch.Tensor) -> torch.Tensor:
        return parameter.detach()

    def state(self, parameter: torch.Tensor, key: str) -> torch.Tensor:
        state: torch.Tensor = self.optimizer.state[parameter][key]
        return state

    def set_state(self, parameter: torch.Tensor, key: str, value: torch.Tensor) -> None:
        self.state(parameter, key).copy_(value)

    def set_step_count(self, steps: int) -> None:
        for state in self.optimizer.state.values():
            state["step"].fill_(steps)

    def _set_rate(self, learning_rate: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate * group["factor"]


class DeepSpeedEngine(Engine):
    def __init__(self, task: TrainableTask, network: Network, settings: Training) -> None:
        super().__init__(task, network, settings)
        self.rank, self.ranks = dist.get_rank(), dist.get_world_size()
        self._deepspeed = _import_deepspeed()
        if settings.stage:
            self.optimizer.state.clear()  # Adagrad's, for the whole weights
        try:
            self.forward, wrapped, *_ = self._deepspeed.initialize(
                model=self.forward, optimizer=self.optimizer, config=deepspeed_config(settings)
            )
        except (AssertionError, TypeError, ValueError) as error:
            if not settings.deepspeed:
                raise
            raise UserError(f"DeepSpeed refuses train.deepspeed: {error}") from None
        self._stage = self.forward.zero_optimization_stage()
        self.optimizer = wrapped.optimizer if self._stage else wrapped

    def backward(self, loss: torch.Tensor) -> None:
        # DeepSpeed averages, and the shares must add up.
        self.forward.backward(loss * (self.loss_scale * self.ranks))

    def step(self, learning_rate: float) -> float:
        if not self._stage:  # DeepSpeed's own step would apply a gradient that is not finite
            self.forward.buffered_allreduce_fallback(elements_per_buffer=BUCKET_SIZE)
            return super().step(learning_rate)
        self._set_rate(learning_rate)
        self.forward.step()
        if not self.forward.was_step_applied():
            return math.inf
        if self._stage < 3 and self.forward.global_steps == self.forward.skipped_steps + 1:
            # DeepSpeed links the optimiser's state to the parameters when only the first group
            # has any, and a checkpoint would miss the other's.
            self.forward.optimizer._relink_hp_params_optimizer_state()
        norm = float(self.forward.get_global_grad_norm())
        return norm if norm >= 0 else math.inf

    def reduce(self, values: list[Any]) -> list[Any]:
        tensor = torch.tensor(values, dtype=torch.float64, device=hardware.device())
        return self.total(tensor).tolist()

    def total(self, tensor: torch.Tensor) -> torch.Tensor:
        dist.all_reduce(tensor)
        return tensor

    def weight(self, parameter: torch.Tensor) -> torch.Tensor:
        if self._stage < 3:
            return parameter.detach()
        whole: torch.Tensor = self._deepspeed.utils.safe_get_full_fp32_param(parameter)
        return whole.to(parameter.dtype)

    def state(self, parameter: torch.Tensor, key: str) -> torch.Tensor:
        if not self._stage:
            return super().state(parameter, key)
        whole: torch.Tensor = self._deepspeed.utils.safe_get_full_optimizer_state(parameter, key)
        return whole.to(parameter.dtype)

    def set_state(self, parameter: torch.Tensor, key: str, value: torch.Tensor) -> None:
        if not self._stage:
            super().set_state(parameter, key, value)
            return
        if self._stage == 3:  # its shards are padded to equal sizes, and it takes no padded value
            padding = -value.numel() % self.ranks
            value = torch.nn.functional.pad(value.flatten(), (0, padding))
            shard, _ = self.forward.optimizer._get_fp32_opt_state_partition(parameter, False, key)
            shard.copy_(value.chunk(self.ranks)[self.rank])
        else:
            self._deepspeed.utils.safe_set_full_optimizer_state(parameter, value, key)


def make_engine(task: TrainableTask, network: Network, settings: Training) -> Engine:
    return (DeepSpeedEngine if settings.is_distributed else Engine)(task, network, settings)


def deepspeed_config(settings: Training) -> dict[str, Any]:
    zero: dict[str, Any] = {
        "stage": settings.stage,
        "overlap_comm": False,
        "reduce_bucket_size": BUCKET_SIZE,
    }
    if settings.stage == 3:
        zero["sub_group_size"] = 100_000_000  # the optimiser's scratch memory follows it
    if settings.offload:
        offloaded = ["offload_optimizer"] + ["offload_param"] * (settings.stage == 3)
        zero |= {
            key: {"device": "cpu", "pin_memory": torch.cuda.is_available()} for key in offloaded
        }
    in_bf16 = ("enabled", "bf16_master_weights_and_grads", "bf16_optimizer_states")
    config: dict[str, Any] = {
        # The loop makes the micro-batches and says when a step is due.
        "train_micro_batch_size_per_gpu": 1,
        "managed_gradient_accumulation": False,
        "gradient_clipping": settings.clip,
        "bf16": dict.fromkeys(in_bf16, settings.weights == "bf16"),
        "zero_optimization": zero,
        # Torch's fused optimisers run on a CPU too, and need no compiler.
        "zero_allow_untested_optimizer": True,
        "zero_force_ds_cpu_optimizer": False,
    }
    for key, value in settings.deepspeed.items():
        *path, last = key.split(".")
        node = config
        for name in path:
            node = node.setdefault(name, {})
        node[last] = yaml.safe_load(value)
    return config


def _import_deepspeed() -> Any:
    import deepspeed

    # On a CPU, DeepSpeed would compile an operator on first use: that takes half a minute, needs a
    # compiler, and if killed leaves a lock on which every later run waits. Gloo serves instead.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    return deepspeed


def _optimizer(groups: list[dict[str, Any]], settings: Training) -> torch.optim.Optimizer:
    if settings.optimizer == "adamw":
        return torch.optim.AdamW(groups, settings.learning_rate, eps=settings.epsilon, fused=True)
    if settings.optimizer == "adadelta":  # with Keras' constants
        return torch.optim.Adadelta(groups, settings.learning_rate, rho=0.95, eps=1e-7)
    # TensorFlow's starting value, which CTRL's learning rate was chosen for.
    options: Any = {"initial_accumulator_value": 0.1, "fused": hardware.device().type == "cpu"}
    return torch.optim.Adagrad(groups, settings.learning_rate, **options)
