"""The library's language model: tokens in, logits out."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._native import StrPath, call, call_for_text, create, ffi, lib, watched
from .._settings import Setting, new_job
from ..hw_config import HWConfig
from .folder import ModelFolder

Logits = NDArray[np.float32]


class Program:
    """It is in fixed point from the start, and on a device after `start`."""

    def __init__(
        self,
        folder: ModelFolder,
        *,
        scores: bool,
        context: int,
        calibrate: StrPath | None,
        hw_config: HWConfig | None,
        settings: Mapping[str, Setting],
    ) -> None:
        job = new_job(settings)
        if hw_config is not None:
            call(lib.tw_job_set_hardware, job, hw_config._handle())
        use = lib.TW_LANGUAGE_SCORE if scores else lib.TW_LANGUAGE_GENERATE
        text = folder.calibration_tokens(calibrate)
        arguments = (job, folder.model, use, context, text, len(text))
        self._model = create("tw_language", lib.tw_language_new, *arguments, parent=job)
        self._scores = scores

    def start(self, check: bool) -> None:
        call(lib.tw_language_start, self._model, bool(check))

    def feed(self, tokens: Sequence[int]) -> Logits:
        """The logits after the last token or, if it scores, after each."""
        shape = (len(tokens) if self._scores else 1, lib.tw_language_vocabulary(self._model))
        logits = np.empty(shape, np.float32)
        with watched(quiet=True):
            pointer = ffi.from_buffer("float[]", logits)
            call(lib.tw_language_feed, self._model, list(tokens), len(tokens), pointer)
        return logits

    def move(self, position: int) -> None:
        call(lib.tw_language_move, self._model, position)

    def report(self) -> dict[str, Any]:
        return dict(json.loads(call_for_text(lib.tw_language_report, self._model)))

    def save(self, folder: StrPath) -> None:
        call(lib.tw_language_save, self._model, folder)
