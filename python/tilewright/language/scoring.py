"""A language model on the device beside its float file in onnxruntime, token by token."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._native import StrPath, progress_bar
from .._settings import Setting
from ..errors import InputError
from ..hw_config import HWConfig
from .folder import ModelFolder, read_text
from .program import Logits, Program
from .report import about_program


def _float_logits(model: Path, window: list[int], chunk: int) -> Iterator[Logits]:
    """For each chunk. The outputs after the logits are the next chunk's past, in their order."""
    import onnxruntime

    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    ports = {port.name: port for port in session.get_inputs()}
    past = {
        name: np.zeros((1, port.shape[1], 0, port.shape[3]), np.float32)
        for name, port in ports.items()
        if len(port.shape) == 4
    }
    for start in range(0, len(window), chunk):
        tokens = window[start : start + chunk]
        end = start + len(tokens)
        given = {
            "input_ids": tokens,
            "position_ids": list(range(start, end)),
            "attention_mask": [1] * end,
        }
        inputs = {name: np.array([row], np.int64) for name, row in given.items() if name in ports}
        logits, *present = session.run(None, inputs | past)
        past = dict(zip(past, present, strict=True))
        yield logits[0]


def _log_softmax(logits: Logits) -> NDArray[np.float64]:
    shifted: NDArray[np.float64] = logits.astype(np.float64) - logits.max(-1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(-1, keepdims=True))
    return shifted


def _compare(device: Logits, real: Logits, following: list[int]) -> NDArray[np.float64]:
    """Sums over the rows that a token follows: both surprises, the divergence, and agreement."""
    rows = np.arange(len(following))
    ours, theirs = _log_softmax(device[rows]), _log_softmax(real[rows])
    return np.array(
        [
            -ours[rows, following].sum(),
            -theirs[rows, following].sum(),
            (np.exp(theirs) * (theirs - ours)).sum(),
            (ours.argmax(-1) == theirs.argmax(-1)).sum(),
        ]
    )


def score_text(
    folder: StrPath,
    text: StrPath,
    hw_config: HWConfig | None = None,
    *,
    context: int | None = None,
    calibrate: StrPath | None = None,
    **settings: Setting,
) -> dict[str, Any]:
    """What `tilewright eval FOLDER --text FILE --json` prints."""
    model = ModelFolder(folder)
    tokens = model.encode(read_text(text))
    if len(tokens) < 2:
        raise InputError(f"{text} has one token, and so nothing to predict")
    context = model.choose_context(context)
    program = Program(
        model,
        scores=True,
        context=context,
        calibrate=calibrate,
        hw_config=hw_config,
        settings=settings,
    )
    program.start(check=False)
    chunk, sums = program.report()["chunk"], np.zeros(4)
    with progress_bar("score", len(tokens) - 1) as bar:
        for first in range(0, len(tokens) - 1, context):
            following = tokens[first + 1 : first + 1 + context]
            window = tokens[first : first + len(following)]
            program.move(0)
            for index, real in enumerate(_float_logits(model.model, window, chunk)):
                part = slice(index * chunk, (index + 1) * chunk)
                sums += _compare(program.feed(window[part]), real, following[part])
                bar.update(len(real))
    surprise, float_surprise, divergence, agreement = map(float, sums / (len(tokens) - 1))
    return {
        **about_program(program.report()),
        "model": str(folder),
        "tokens": len(tokens) - 1,
        "perplexity": math.exp(surprise),
        "float_perplexity": math.exp(float_surprise),
        "perplexity_ratio": math.exp(surprise - float_surprise),
        "kl_divergence": divergence,
        "top1_agreement": agreement,
    }
