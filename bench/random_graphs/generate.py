"""The graph that a seed stands for."""

from collections.abc import Callable, Sequence

import numpy as np

from . import network_layers, rare_layers, wild_layers
from .graph import SAMPLES, Graph, Tensor, Unfit, require

Layer = Callable[[Graph, Tensor], Tensor]

OPSETS = (13, 17, 18, 21, 21, 23, 24, 28)
MOST_WILD_ELEMENTS = 3000
FIRST_RARE_SEED = 1_000_000  # from here on, one layer of each graph is a rare one
# Where a layer's largest result must lie, and the least spread that float32 still resolves well.
LEAST_PEAK, MOST_PEAK, LEAST_RELATIVE_SPREAD = 1e-6, 1e7, 1e-4


def is_usable(g: Graph, y: Tensor) -> bool:
    if y.rank < 2 or not np.isfinite(y.values).all():
        return False
    least_peak = np.abs(y.values).reshape(SAMPLES, -1).max(axis=1).min()
    return (
        LEAST_PEAK <= least_peak <= y.peak <= MOST_PEAK
        and y.high - y.low >= LEAST_RELATIVE_SPREAD * y.peak
        and (y.size <= MOST_WILD_ELEMENTS or not g.is_wild)
    )


def grow(g: Graph, layers: Sequence[Layer]) -> None:
    """Adds a layer that fits to the chain, which `g.outputs` holds while the graph grows."""
    input_count, step_count = len(g.inputs), len(g.steps)
    while True:
        try:
            y = g.pick(*layers)(g, g.outputs[-1])
            require(is_usable(g, y))
        except Unfit:
            del g.inputs[input_count:], g.steps[step_count:]
        else:
            g.outputs.append(y)
            return


def finish(g: Graph, second_output_chance: float) -> Graph:
    *earlier, last = g.outputs[1:]
    g.outputs = [last, g.pick(*earlier)] if earlier and g.chance(second_output_chance) else [last]
    return g


def wild_graph(seed: int) -> Graph:
    """One to five layers of any kind, on small tensors whose numbers are of any size."""
    random = np.random.default_rng(seed)
    g = Graph(random, int(random.choice(OPSETS)), is_wild=True)
    image = (1, g.pick(1, 3, 4, 8), g.between(3, 10), g.between(3, 10))
    sequence = (g.pick(1, 1, 2), g.between(2, 10), g.between(4, 24))
    table = (g.between(1, 8), g.between(8, 48))
    g.outputs = [wild_layers.real_input(g, *g.pick(image, image, sequence, table))]
    with np.errstate(over="ignore"):
        count = g.between(1, 5)
        rare = seed % count if seed >= FIRST_RARE_SEED else None
        for place in range(count):
            grow(g, rare_layers.LAYERS if place == rare else wild_layers.LAYERS)
    return finish(g, second_output_chance=0.15)


def network(seed: int) -> Graph:
    """An ordinary image network, large enough to be cut into tiles."""
    g = Graph(np.random.default_rng(seed), 17, is_wild=False)
    shape = (g.pick(1, 1, 1, 2), g.pick(1, 3, 4, 10, 16), g.between(3, 28), g.between(3, 28))
    g.outputs = [g.input(g.noise(SAMPLES, *shape))]
    grow(g, [network_layers.convolution])
    for _ in range(g.between(1, 5)):
        grow(g, network_layers.BODY)
    grow(g, network_layers.HEADS)
    return finish(g, second_output_chance=0.8)
