"""Where the command and the optional test data are, and how tests call the command."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TILEWRIGHT_BUILD", ROOT / "build")).resolve()
COMMAND = BUILD / "tilewright"
SHARED = ROOT.parent / "shared"
DIGITS = ROOT / "examples" / "digits"

# Tests leave the user's cache alone. Those of the cache name a folder of their own.
os.environ["TILEWRIGHT_CACHE"] = ""
# Child processes may start in another folder.
os.environ["TILEWRIGHT_BUILD"] = str(BUILD)
# The command hands some work to the Python package.
os.environ["TILEWRIGHT_PYTHON"] = sys.executable
# A shell starts background jobs with Ctrl-C ignored, and the tests of it would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


# In CI a skipped test fails, unless its file matches a pattern here and it gives that reason.
ALLOWED_SKIPS = [
    # Other people's models and photos are no part of the project.
    ("*", "../shared is not there"),
    # CI runs these in a step of their own, which installs PyTorch.
    ("test_network_examples.py", "needs PyTorch: make test-examples"),
]


def fail_unlisted_skip(report, path):
    if not report.skipped or not os.environ.get("CI"):
        return report
    reason = getattr(report, "wasxfail", None) or report.longrepr[2].removeprefix("Skipped: ")
    if not any(path.match(pattern) and reason == listed for pattern, listed in ALLOWED_SKIPS):
        vars(report).pop("wasxfail", None)
        report.outcome = "failed"
        report.longrepr = f"skipped in CI, but not in ALLOWED_SKIPS of conftest.py: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return fail_unlisted_skip((yield), item.path)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return fail_unlisted_skip((yield), collector.path)


def call(*args, status=0, **options):
    """Run the command, require that exit status, and give back the finished process."""
    done = subprocess.run(
        [COMMAND, *map(str, args)], capture_output=True, text=True, timeout=600, **options
    )
    assert done.returncode == status, f"exit status {done.returncode}\n{done.stderr}"
    return done


@pytest.fixture(scope="session")
def tilewright():
    """tilewright("run", model, "--check", status=0)"""
    return call


@pytest.fixture(scope="session")
def shared():
    """The folder of other people's models and photos. The test is skipped without it."""
    if not SHARED.is_dir():
        pytest.skip("../shared is not there")
    return SHARED


@pytest.fixture(scope="session")
def digits_run(tmp_path_factory):
    """The folder of the demo's run, with a trace. Tests must leave it as it is."""
    folder = tmp_path_factory.mktemp("digits") / "run"
    call(
        *("run", DIGITS / "digits.onnx", "--calibrate", DIGITS / "calibration.npy"),
        *("--input", DIGITS / "samples/7.png", "--product=QC-N", "--check", "--trace"),
        *("--out", folder),
    )
    return folder
