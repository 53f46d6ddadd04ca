"""The onnx package's node tests, in float and on the device path, and the page that counts them."""

import re

import operator_table
import pytest

# What may be refused, as docs/operators.md says.
REFUSED_IN_FLOAT = re.compile(
    r"training|einsum_batch_diagonal|maxpool_with_argmax"
    r"|attention.*(past|qk_matmul|window|nonpad|padded_kv)"
)
REFUSED_ON_DEVICE = re.compile(
    r"pool_3d|convtranspose_3d|dropout.*mask|layer_normalization|mod_float|pow_types_int"
    r"|scatter.*(mean|duplicate|reduction|add|multiply|max|min)|pad_negative_pads"
    r"|empty|allowzero|out_of_bounds|zero_size|tri[ul]_zero"  # a tensor with no elements
    r"|cast(like)?_B?(FLOAT|DOUBLE)|isinf|isnan"  # an input with NaN or infinity
)


@pytest.fixture(scope="module")
def table():
    return operator_table.op_table()


@pytest.fixture(scope="module")
def verdicts(table):
    return operator_table.run_cases(table)


@pytest.mark.parametrize("path, refused", [(0, REFUSED_IN_FLOAT), (1, REFUSED_ON_DEVICE)])
def test_each_passes_unless_the_page_says_why_not(verdicts, path, refused):
    failures = {
        name: verdict
        for by_case in verdicts[path].values()
        for name, verdict in by_case.items()
        if verdict not in ("pass", "type", "differs")
        and not (verdict == "refused" and refused.search(name))
    }
    assert not failures


def test_the_page_has_these_counts(table, verdicts):
    """Also fails with another onnx than tests/requirements.txt names, which has other tests."""
    assert operator_table.PAGE.read_text().endswith(operator_table.render(table, *verdicts))
