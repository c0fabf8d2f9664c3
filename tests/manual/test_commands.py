"""Runs the code blocks of each page of the manual in order, in one directory per page.

- `sh` and `python` blocks run on the tiny models of fakes.py.
- A `$ command` in any other block runs on the real models, and must print the lines below it.
"""

import os
import re
import sys
from contextlib import contextmanager
from functools import cache

import pytest

from argalign_ray.config.settings import ENTAILMENT_MODEL
from tests.execution.cluster import BIN_DIRECTORY, ROOT, is_loopback_only
from tests.manual import fakes
from tests.manual.pages import PAGES, read_code_blocks, read_transcripts
from tests.manual.runner import PageRunner
from tests.support import require_hub_model

pytestmark = pytest.mark.slow
# These run first, because other pages read their output directories.
FIRST_PAGES = ["README", "generating", "grids", "irac"]
SKIPPED_COMMANDS = {
    r"pip install|source \.venv|cluster/rtx3090": "installs; see `.ci/run` and test_wheel.py",
    r"make (test|lint)": "runs in `.ci/run`",
    r"make gpu-check": "takes minutes; tests/selftest runs its checks",
    r"make bench": "takes hours",
    r"ray job submit|serve deploy|export RAY_": "needs a cluster; see test_cluster.py",
    r"docker |kubectl ": "needs Docker or Kubernetes",
}
# A Python block that needs a GPU or an object store is only compiled.
COMPILE_ONLY = re.compile(r"num_gpus=[1-9]|s3://")
_CACHED_FUNCTION = type(cache(id))


def list_steps(page):
    """Return the (type, code, expected output) of everything that `page` runs."""
    steps = []
    for language, text in read_code_blocks(page):
        if language == "python":
            steps.append(("python", text, None))
        elif language == "sh":
            lines = re.findall(r"^[^#\n].*", text.replace("\\\n", ""), re.MULTILINE)
            steps += [("sh", line, None) for line in lines]
        else:
            steps += [("transcript", *transcript) for transcript in read_transcripts(text)]
    skipped = re.compile("|".join(SKIPPED_COMMANDS))
    return [step for step in steps if not skipped.match(step[1])]


@pytest.fixture(scope="module")
def fake_hub_cache(tmp_path_factory):
    return fakes.build_hub_cache(tmp_path_factory.mktemp("hub"))


@pytest.fixture(scope="module")
def outputs():
    return {}


@pytest.fixture
def runner(cli, monkeypatch, serve, outputs, tmp_path):
    """A `PageRunner` in a directory that resembles a clone with an activated `.venv`."""
    for name in ("Makefile", "tools", "serving", "tests"):
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / ".venv").mkdir()
    (tmp_path / ".venv/bin").symlink_to(BIN_DIRECTORY)
    for name in ("pyproject.toml", ".venv/installed"):  # So that make installs nothing.
        (tmp_path / name).touch()
    monkeypatch.setenv("PATH", str(BIN_DIRECTORY), prepend=os.pathsep)
    services_url = serve(fakes.ServiceHandler)
    for name in ("GITHUB", "PMC", "EUTILS"):
        monkeypatch.setenv(f"ARGALIGN_{name}_URL", services_url)
    with PageRunner(cli, monkeypatch, services_url, outputs) as page_runner:
        yield page_runner


@contextmanager
def set_hub_cache(directory):
    """Load models only from `directory`, in this process and in its new children."""
    clear_function_caches()
    try:
        with pytest.MonkeyPatch.context() as patch:
            for name, value in (("HF_HUB_CACHE", str(directory)), ("HF_HUB_OFFLINE", 1)):
                patch.setenv(name, str(value))
                patch.setattr(f"huggingface_hub.constants.{name}", value)
            yield
    finally:
        clear_function_caches()


def clear_function_caches():
    """The package caches models by name, which is the same for a real and a fake model."""
    for name, module in list(sys.modules.items()):
        if name.startswith("argalign_ray."):
            for value in vars(module).values():
                if isinstance(value, _CACHED_FUNCTION):
                    value.cache_clear()


def normalize_output(text):
    """Ignore the layout, and the probabilities of verdicts, which depend on the precision."""
    return re.sub(r"(?<=ed|nt) \d+%", "", text).split()


@pytest.mark.parametrize("page", list(filter(list_steps, dict.fromkeys([*FIRST_PAGES, *PAGES]))))
def test_code_blocks_run(runner, fake_hub_cache, page):
    steps = list_steps(page)
    if not is_loopback_only() and any(
        re.match("argalign serve|curl ", code) for _, code, _ in steps
    ):
        pytest.skip("a server listens on every interface, so it needs a loopback-only network")
    if any(
        re.search("verify|argalign serve|make demo|retrieval:|entailment|irac-", code)
        for _, code, _ in steps
    ):
        require_hub_model(ENTAILMENT_MODEL)
    for step_type, code, expected_output in steps:
        try:
            if step_type == "transcript":
                output = runner.run_command(code)
                assert normalize_output(output) == normalize_output(expected_output)
                continue
            with set_hub_cache(fake_hub_cache):
                if step_type == "sh":
                    runner.run_command(code)
                elif COMPILE_ONLY.search(code):
                    compile(code, page, "exec")
                else:
                    runner.run_python(code)
        except Exception as error:
            error.add_note(f"in {PAGES[page].name}: {code}")
            raise
