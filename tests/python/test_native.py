"""The package's frame: errors, warnings, ownership and cancellation across the C boundary."""

import gc
import os
import subprocess
import sys
import threading

import pytest
from conftest import DIGITS, ROOT

import tilewright as tw
from tilewright._native import OBSERVER, call, create, ffi, lib, own, watched


def test_a_status_becomes_an_exception():
    hardware = create("tw_hardware", lib.tw_hardware_new)
    with pytest.raises(tw.InputError, match="ocm-size"):
        call(lib.tw_hardware_configure, hardware, "ocm-size", "plenty")
    with pytest.raises(tw.Error, match="missing.json"):
        call(lib.tw_hardware_load, hardware, "missing.json")
    with pytest.raises(ValueError, match="NUL"):
        call(lib.tw_hardware_configure, hardware, "ocm-size", "8MB\0 and more")


def test_a_handle_is_freed_before_its_parent():
    freed = []
    parent = own(ffi.cast("void *", 1), lambda _: freed.append("parent"))
    child = own(ffi.cast("void *", 2), lambda _: freed.append("child"), parent)
    del parent
    gc.collect()
    assert freed == []
    del child
    gc.collect()
    assert freed == ["child", "parent"]


def report_progress(_error):
    return lib.TW_OK if OBSERVER.progress(ffi.NULL, b"work", 1, 2) else lib.TW_ERROR_CANCELLED


def test_a_stop_event_cancels():
    stop = threading.Event()
    with watched(stop=stop):
        call(report_progress)
        stop.set()
        with pytest.raises(tw.Cancelled):
            call(report_progress)
    call(report_progress)


def test_warnings_become_python_warnings():
    with pytest.warns(tw.TilewrightWarning, match="mind this"):
        call(lambda _error: OBSERVER.warning(ffi.NULL, b"mind this") or lib.TW_OK)


FORKS = """
import multiprocessing, sys
import numpy as np
import tilewright as tw

def classify(k):
    job = tw.Job(sys.argv[1], tw.HWConfig(product="QC-N"))
    (logits,) = job.run(np.load(sys.argv[2])[k : k + 1], tw.InferenceEngine.FLOAT).values()
    return logits.tolist()

before = [classify(k) for k in range(2)]
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map_async(classify, range(2)).get(timeout=60) == before
assert classify(0) == before[0]
"""


def test_the_library_works_before_and_inside_a_fork():
    command = sys.executable, "-c", FORKS, DIGITS / "digits.onnx", DIGITS / "calibration.npy"
    environment = os.environ | {"OMP_NUM_THREADS": "2", "PYTHONPATH": str(ROOT / "python")}
    subprocess.run(command, env=environment, check=True)
