"""`argalign doctor`: the available machines, and which training presets they can run."""

import shutil
from dataclasses import dataclass
from functools import partial

from argalign_ray.config.loading import build_settings
from argalign_ray.config.presets import TRAIN_PRESETS, build_train_settings
from argalign_ray.config.settings import ResourceSettings
from argalign_ray.errors import UserError
from argalign_ray.execution.machine import Machine, inspect_machine
from argalign_ray.execution.nodes import run_on_each_node
from argalign_ray.execution.runtime import has_external_cluster
from argalign_ray.pipelines.train import TrainRequest

MAX_EXAMPLE_TOKENS = 512
"""The example length that the memory estimates assume."""


@dataclass(frozen=True)
class PresetFit:
    preset: str
    memory: float | None
    fits: bool | None
    note: str


@dataclass(frozen=True)
class EnvironmentReport:
    nodes: list[tuple[str, Machine]]
    problems: list[str]
    presets: list[PresetFit]


def inspect_environment() -> EnvironmentReport:
    """Describe this machine, or each node of the user's cluster, and estimate which presets fit."""
    is_cluster = has_external_cluster()
    nodes = run_on_each_node(inspect_machine) if is_cluster else [("this one", inspect_machine())]
    if not nodes:
        raise UserError("no node of this cluster has CPUs; start a worker node")
    machines = [machine for _, machine in nodes]
    presets = [estimate_preset_fit(name, machines) for name in TRAIN_PRESETS]
    return EnvironmentReport(nodes, find_problems(machines), presets)


def find_problems(machines: list[Machine]) -> list[str]:
    problems = []
    if any(machine.gpus and "gpu" not in machine.extras for machine in machines):
        problems.append("CTranslate2 lacks CUDA 12's cuBLAS; run: pip install '.[gpu]'")
    if not any(machine.gpus for machine in machines) and shutil.which("nvidia-smi"):
        problems.append("PyTorch sees no GPU; install its CUDA build, and a driver for CUDA 13")
    if any(machine.versions != machines[0].versions for machine in machines):
        problems.append("The nodes differ in their versions; give them all the same image")
    return problems


def estimate_preset_fit(preset: str, machines: list[Machine]) -> PresetFit:
    """Compare with the smallest GPU, or machine if there is none: a worker may run on any."""
    from argalign_ray.generators.codec import load_training_codec
    from argalign_ray.training.memory_estimate import estimate_memory

    settings = build_train_settings(preset)
    try:
        base, config = TrainRequest((), settings, build_settings(ResourceSettings)).resolve_model()
        codec = load_training_codec(base, config, add_characters=True)
        size = estimate_memory(base, codec, settings, 1, MAX_EXAMPLE_TOKENS)
    except UserError:
        return PresetFit(preset, None, None, f"cannot get {settings.model} to size it")
    gpu_sizes = [gpu.memory for machine in machines for gpu in machine.gpus]
    required = size.peak if gpu_sizes else max(size.minimum, size.conversion)
    capacity = min(gpu_sizes or [machine.memory for machine in machines])
    memory_type, build_result = "GPU" if gpu_sizes else "main", partial(PresetFit, preset, required)
    if (size.minimum if gpu_sizes else required) > capacity:
        return build_result(False, f"{memory_type} memory is {capacity / 1e9:.1f} GB")
    main_memory = min(machine.memory for machine in machines if machine.gpus or not gpu_sizes)
    if size.conversion > main_memory:
        note = f"export needs {size.conversion / 1e9:.1f} GB of main memory"
        return build_result(False, f"{note}, which is {main_memory / 1e9:.1f} GB")
    if settings.quantization and not all("qlora" in machine.extras for machine in machines):
        return build_result(False, "run: pip install '.[qlora]'")
    if required > capacity:
        return build_result(True, "in GPU memory, with smaller decoding batches")
    is_slow = not gpu_sizes and size.parameter_count > 3e8
    return build_result(True, f"in {memory_type} memory" + ", but it is meant for a GPU" * is_slow)
