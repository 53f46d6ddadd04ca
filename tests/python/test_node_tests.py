"""The onnx package's node tests, in float and on the device path, and the page that counts them."""

import re

import onnx
import operator_table
import pytest

# Padding is for the device alone. The evaluator has its own judges for that, in test_selections.py.
NOT_FOLDED = re.compile("nonmaxsuppression")


@pytest.fixture(scope="module")
def table():
    return operator_table.op_table()


@pytest.fixture(scope="module")
def verdicts(table):
    return operator_table.run_cases(table)


@pytest.mark.parametrize("path", [0, 1], ids=["float", "device"])
def test_each_passes_unless_the_page_says_why_not(verdicts, path):
    failures = {
        name: verdict
        for name, verdict in operator_table.flattened(verdicts[path]).items()
        if verdict not in ("pass", "type", "empty")
        and not operator_table.reason_for(name)
        and not (path == 0 and verdict == "refused" and NOT_FOLDED.search(name))
    }
    assert not failures


def test_the_page_accounts_for_every_operator():
    words = set(re.findall(r"\w+", operator_table.PAGE.read_text()))
    assert {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain} <= words


def test_the_page_has_these_counts(table, verdicts):
    """Also fails with another onnx than tests/requirements.txt names, which has other tests."""
    assert operator_table.PAGE.read_text().endswith(operator_table.render(table, *verdicts))
