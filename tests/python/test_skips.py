"""The rule of conftest.py that no test is skipped in CI without a listed reason."""

import os
import shutil
import subprocess
import sys

from conftest import ROOT

TESTS = """
import pytest

def test_listed():
    pytest.skip("../shared is not there")

def test_listed_for_another_file():
    pytest.skip("needs PyTorch: make test-examples")

@pytest.mark.skipif(True, reason="a tool is missing")
def test_marked():
    pass

@pytest.mark.xfail(reason="known")
def test_expected_to_fail():
    assert False
"""


def test_only_listed_skips_pass_in_ci(tmp_path):
    shutil.copy(ROOT / "tests/python/conftest.py", tmp_path)
    (tmp_path / "test_some.py").write_text(TESTS)
    (tmp_path / "test_module.py").write_text("import pytest\npytest.importorskip('absent')\n")

    def summary(ci):
        command = sys.executable, "-m", "pytest", "-q", "--continue-on-collection-errors"
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | {"CI": ci}, capture_output=True, text=True
        )
        return done.stdout.splitlines()[-1]

    assert summary("").startswith("4 skipped, 1 xfailed")
    assert summary("true").startswith("2 failed, 1 skipped, 2 errors")
