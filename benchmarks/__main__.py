"""Times argalign and a peer implementation in one run, on the same cores and input.

python -m benchmarks [NAME...] [--device cuda] [--data DIR]
"""

import argparse
import os
import platform
import warnings
from pathlib import Path
from pkgutil import resolve_name

from tests.support import SHARED_DIRECTORY

NAMES_BY_MODULE = {
    "interfaces": ["interfaces"],
    "profiles": ["profile"],
    "commands": ["startup", "million"],
    "host": ["host"],
    "aligners": ["likelihood", "csim", "ray", "stage"],
    "corpus": ["jats", "pubmed", "scale", "splitters"],
    "readers": ["readers"],
    "generators": ["decoding", "training"],
    "oracle": ["oracle", "oracle_memory"],
    "evidence": ["evidence", "conclusions"],
    "verification": ["verify", "verdicts"],
    "full_text": ["articles", "article_cost"],
    "serving": ["http", "soak"],
}
BENCHMARKS = {name: module for module, names in NAMES_BY_MODULE.items() for name in names}
INTERFACES = ["peers", "python", "cli", "jobs", "http"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument(
        "--data", type=Path, default=SHARED_DIRECTORY / "data", help="the input directory"
    )
    parser.add_argument("--model", help="a trained t5-small directory; by default one is trained")
    parser.add_argument("--irac-model", help="the output of `irac train`; by default it is run")
    parser.add_argument("--feature", action="append", help="only these rows of `interfaces`")
    parser.add_argument("--way", action="append", choices=INTERFACES, help="only these interfaces")
    parser.add_argument("--scale", type=int, default=1, help="multiplies the number of abstracts")
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"unknown benchmark {min(unknown)}")
    options.cores = len(os.sched_getaffinity(0))
    options.way = options.way or INTERFACES
    warnings.simplefilter("ignore")
    print(f"{platform.machine()}, {options.cores} cores, device {options.device}")
    for name in options.names or BENCHMARKS:
        print(f"\n{name}", flush=True)
        try:
            resolve_name(f"benchmarks.{BENCHMARKS[name]}:benchmark_{name}")(options)
        except FileNotFoundError as error:
            print(f"  not run: {error}")


main()
