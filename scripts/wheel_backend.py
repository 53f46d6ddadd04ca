"""scikit-build-core, and then auditwheel, so that every wheel carries the libraries that it needs.

Doing that here, and not as a release step, covers `pip install` from a checkout or a git URL too.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import bundled_licences
from auditwheel.wheeltools import InWheel
from scikit_build_core import build
from scikit_build_core.build import *  # noqa: F403 (the other hooks)


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, build.build_wheel(folder, config_settings, metadata_directory))
        repair = [sys.executable, "-m", "auditwheel", "repair", plain, "-w", f"{folder}/whole"]
        subprocess.run(repair, check=True)
        (whole,) = Path(folder, "whole").iterdir()
        with InWheel(plain) as unpacked:
            originals = bundled_licences.linked_libraries(next(Path(unpacked).rglob("*.so")))
        Path(wheel_directory).mkdir(parents=True, exist_ok=True)
        with InWheel(whole, Path(wheel_directory, whole.name).absolute()) as unpacked:
            bundled_licences.add(Path(unpacked), originals)
        return whole.name
