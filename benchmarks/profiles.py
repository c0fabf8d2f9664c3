"""The share of each feature's duration that matrix products take, which bounds its speed."""

import tempfile
from pathlib import Path

from torch.profiler import profile
from transformers import AutoModel, Trainer  # noqa: F401  # Imports are not part of the profile.

from benchmarks.features import FEATURES
from benchmarks.measure import measure_seconds, print_row

_PRODUCT_OPERATORS = "aten::addmm", "aten::mm", "aten::bmm", "mkldnn::_linear_pointwise"
_ATTENTION_OPERATOR = "aten::_scaled_dot_product_flash_attention_for_cpu"


def benchmark_profile(options):
    for name in options.feature or ("npmi", "verify", "bertscore", "train"):
        feature = FEATURES[name]
        with tempfile.TemporaryDirectory() as directory:
            size = 3 * feature.typical_size * options.scale
            source = str(feature.write_input(Path(directory), options, size))
            with profile(with_flops=True) as profiler:
                seconds, _ = measure_seconds(feature.python, source, f"{directory}/out", {})
        events = profiler.key_averages()
        shares = {event.key: event.self_cpu_time_total / 1e6 / seconds for event in events}
        product_share = sum(shares.get(operator, 0) for operator in _PRODUCT_OPERATORS)
        flops = sum(event.flops for event in events if event.key in _PRODUCT_OPERATORS)
        note = f"at {flops / (product_share * seconds) / 1e9:.0f} GFLOP/s"
        note += f"; attention {shares.get(_ATTENTION_OPERATOR, 0):.0%}"
        print_row(f"{name}, {size} items, {seconds:.1f} s", f"{product_share:.0%} products", note)
