"""A few hundred of the graphs that bench/random_graphs makes. It can print and save any one."""

import operator_table
import pytest
from bench.random_graphs.generate import FIRST_RARE_SEED
from bench.random_graphs.judge import judge

SEEDS = [*range(400), *range(FIRST_RARE_SEED, FIRST_RARE_SEED + 150)]
# onnxruntime, which evaluates each graph as it grows, has no kernel for these.
NEWER_THAN_ONNXRUNTIME = {"Expm1", "Log1p"}


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("graphs")
    return [judge(seed, folder) for seed in SEEDS]


@pytest.mark.parametrize(
    "kind, most", [("silent", 0), ("fault", 0), ("bad", 1), ("refused", 0), ("alarm", 0)]
)
def test_few_go_wrong(verdicts, kind, most):
    found = [str(verdict) for verdict in verdicts if kind in verdict.kinds]
    assert len(found) <= most, "\n".join(found)


def test_they_use_every_operator_of_the_device(verdicts):
    used = {operator for verdict in verdicts for operator in verdict.operators}
    used |= NEWER_THAN_ONNXRUNTIME
    assert {name for name, place in operator_table.op_table().items() if place == "device"} <= used
    assert sum(verdict.is_prequantized for verdict in verdicts) > len(SEEDS) / 20
