"""The training loop of one worker, standalone or in a torch.distributed process group."""

import math
import os
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import torch
from tensorboardX import SummaryWriter
from transformers import PrinterCallback, Trainer, TrainerCallback, TrainingArguments, set_seed
from transformers.integrations import TensorBoardCallback

from argalign_ray.config.settings import TrainSettings
from argalign_ray.errors import OutOfMemory
from argalign_ray.generators.prompts import is_t5
from argalign_ray.models.device_memory import is_out_of_memory, release_unused_memory
from argalign_ray.models.devices import has_bfloat16
from argalign_ray.training import model_setup
from argalign_ray.training.callbacks import CheckpointCallback
from argalign_ray.training.checkpoints import CheckpointStore
from argalign_ray.training.cpu import optimize_for_cpu
from argalign_ray.training.job import TrainingJob, plan_micro_batches
from argalign_ray.training.loss import compute_loss_sum, compute_loss_totals
from argalign_ray.training.packing import collate_packed_batch, enable_packing
from argalign_ray.training.sampler import TrainingDataset, collate_batch, pad_last_batch


def run_training(job: TrainingJob, callbacks: Sequence[TrainerCallback] = ()) -> None:
    """Train from the last checkpoint, if any, to the last step, and then release the model.

    Raises:
        OutOfMemory: A step did not fit the GPU.
        UserError: The loss is not finite, or the last checkpoint is corrupt.
        SystemExit: Propagated from `report_metrics` when a Tune scheduler stops the trial.
    """
    release_unused_memory()  # A failed attempt in this process may still hold a model.
    _train_model(job, callbacks)
    release_unused_memory()  # The Trainer, its callbacks and the model form reference cycles.


def _train_model(job: TrainingJob, callbacks: Sequence[TrainerCallback]) -> None:
    settings, checkpoints = job.settings, CheckpointStore(job.work_directory)
    device = model_setup.choose_training_device(job.resources.device)
    precision = _choose_precision(job, device)
    if settings.zero and device.type == "cpu":
        import deepspeed

        # Otherwise DeepSpeed compiles a shared-memory transport that gloo does not need.
        deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False

    set_seed(settings.seed)
    codec, validation_rows = model_setup.load_codec_and_validation(job)
    # Trainable weights stay in float32. Frozen weights need only the compute precision.
    dtype = precision if settings.lora and settings.dtype != "float32" else "float32"
    model = model_setup.load_base_model(job.base, codec, settings, device, getattr(torch, dtype))
    model = model_setup.add_adapter(model, codec, settings)
    load_examples, batch_size = job.examples.load_training_examples, settings.batch_size
    dataset = TrainingDataset(load_examples, codec, batch_size, job.step_count, settings.seed)
    validation_rows = pad_last_batch(validation_rows, batch_size, codec)
    collator = partial(collate_batch, seq2seq=codec.config.seq2seq, pad_id=codec.pad_id)
    if device.type == "cpu" and model.config.model_type == "t5":
        enable_packing(model)
        collator = partial(collate_packed_batch, start_id=model.config.decoder_start_token_id)

    with ExitStack() as stack:
        temporary_directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="argalign-"))
        directory = Path(job.directory.path if job.directory.is_local else temporary_directory)
        arguments = _build_arguments(job, directory / "work" / "checkpoints", device, precision)
        trainer = _Trainer(model, arguments, collator, dataset, validation_rows)
        trainer.remove_callback(PrinterCallback)
        log_directory = directory / "logs"
        checkpointing = CheckpointCallback(job, dataset.steps_per_epoch, log_directory, precision)
        for callback in (checkpointing, *callbacks):
            trainer.add_callback(callback)
        if trainer.is_world_process_zero():
            writer = stack.enter_context(SummaryWriter(str(log_directory), flush_secs=10))
            trainer.add_callback(TensorBoardCallback(writer))
        if device.type == "cpu":
            stack.enter_context(optimize_for_cpu(model))
        index = checkpoints.read_index()
        checkpoint = index and str(stack.enter_context(checkpoints.open_checkpoint(index.last)))
        try:
            trainer.train(resume_from_checkpoint=checkpoint)
        except RuntimeError as error:
            if not (isinstance(error, torch.OutOfMemoryError) or is_out_of_memory(error)):
                raise
            hint = "lower max_source_tokens, or use LoRA, or ZeRO with offload"
            raise OutOfMemory(f"out of GPU memory with one example at a time; {hint}") from None


def _choose_precision(job: TrainingJob, device: torch.device) -> str:
    if job.resources.precision != "auto":
        return job.resources.precision
    if device.type == "cpu" and (job.settings.zero or job.settings.quantization):
        return "float32"
    if has_bfloat16(device):
        return "bfloat16"
    # T5's activations overflow float16.
    return "float16" if device.type == "cuda" and not is_t5(job.base) else "float32"


def _build_arguments(
    job: TrainingJob, output_directory: Path, device: torch.device, precision: str
) -> TrainingArguments:
    settings = job.settings
    size, accumulation_steps = plan_micro_batches(settings, int(os.environ.get("WORLD_SIZE", 1)))
    return TrainingArguments(
        output_dir=str(output_directory),
        max_steps=job.step_count,
        per_device_train_batch_size=size,
        per_device_eval_batch_size=size,
        gradient_accumulation_steps=accumulation_steps,
        train_sampling_strategy="sequential",
        optim="adamw_torch_fused",
        learning_rate=settings.learning_rate,
        lr_scheduler_type=settings.schedule,
        warmup_steps=math.ceil(settings.warmup * job.step_count),
        weight_decay=settings.weight_decay,
        seed=settings.seed,
        use_cpu=device.type == "cpu",
        bf16=precision == "bfloat16",
        fp16=precision == "float16",
        activation_checkpointing=settings.gradient_checkpointing,
        activation_checkpointing_kwargs={"use_reentrant": False},
        ddp_find_unused_parameters=False,
        deepspeed=_build_deepspeed_config(settings) if settings.zero else None,
        report_to=[name for name in settings.report_to if name != "tensorboard"],
        logging_steps=max(1, min(10, job.step_count // 20)),
        logging_nan_inf_filter=False,
        save_strategy="no",
        remove_unused_columns=False,
        dataloader_pin_memory=device.type == "cuda",
        disable_tqdm=True,
    )


def _build_deepspeed_config(settings: TrainSettings) -> dict[str, Any]:
    zero: dict[str, Any] = {"stage": settings.zero, "reduce_bucket_size": "auto"}
    if settings.zero == 3:
        zero["stage3_gather_16bit_weights_on_model_save"] = True
    if settings.offload:
        zero["offload_optimizer"] = {"device": "cpu"}
        if settings.zero == 3:
            zero["offload_param"] = {"device": "cpu"}
    return {
        "zero_optimization": zero,
        "bf16": {"enabled": "auto"},
        "fp16": {"enabled": "auto"},
        # PyTorch's fused AdamW also supports offload, and needs no compiler.
        "zero_force_ds_cpu_optimizer": False,
        "train_batch_size": "auto",
        "train_micro_batch_size_per_gpu": "auto",
        "gradient_accumulation_steps": "auto",
        "gradient_clipping": "auto",
    }


class _Trainer(Trainer):
    """Weights all tokens of the global batch equally, for any worker count or micro-batch size."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.model_accepts_loss_kwargs = True  # Makes the Trainer count the batch's tokens.
        self._loss_shifts_labels = False
        # With several visible GPUs and no process group, the Trainer would use DataParallel.
        self.args._n_gpu = min(self.args.n_gpu, 1)

    def floating_point_ops(self, inputs: Any) -> int:
        return 0  # Nothing reads the total, and counting visits every module in every step.

    def compute_loss(self, model: Any, inputs: Any, num_items_in_batch: Any = None) -> Any:
        # Multiply by `world_size`, because gradients are averaged over the workers.
        loss_sum = compute_loss_sum(self.model, inputs, model)
        return loss_sum / num_items_in_batch * self.args.world_size

    def evaluate(self, **_: Any) -> dict[str, float]:
        totals = compute_loss_totals(self.model, self.get_eval_dataloader(), self.model_wrapped)
        loss_sum, token_count = self.accelerator.reduce(totals, "sum").tolist()
        metrics = {"eval_loss": loss_sum / token_count}
        self.log(metrics)
        self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics
