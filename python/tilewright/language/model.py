"""Text from a language model on the device, and what it cost."""

import json
import math
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._native import StrPath
from .._settings import Setting
from ..errors import FileError, InputError
from ..hw_config import HWConfig
from .folder import ModelFolder
from .program import Logits, Program
from .report import describe_generation, format_generation

SHORTEST_TIMED_CONTEXT = 128


@dataclass(frozen=True)
class Generation:
    """`tokens` are the prompt's and then the new ones, each of which has a row of `logits`."""

    text: str
    tokens: NDArray[np.int64]
    logits: Logits
    report: dict[str, Any]

    def __str__(self) -> str:
        return format_generation(self.report)

    def save(self, folder: StrPath) -> None:
        """Write tokens.npy, logits.npy and report.json."""
        try:
            Path(folder).mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder) as drafts:
                np.save(Path(drafts, "tokens.npy"), self.tokens)
                np.save(Path(drafts, "logits.npy"), self.logits)
                Path(drafts, "report.json").write_text(json.dumps(self.report, indent=2) + "\n")
                for draft in Path(drafts).iterdir():
                    draft.replace(Path(folder, draft.name))
        except OSError as error:
            raise FileError(f"{folder}: {error.strerror}") from None


def _choose_token(logits: Logits, temperature: float, random: np.random.Generator) -> int:
    """Gumbel noise makes the largest a draw from the softmax."""
    noise = temperature * random.gumbel(size=logits.shape) if temperature else 0
    return int(np.argmax(logits + noise))


class LanguageModel:
    """A folder from Optimum. It is quantized and compiled once, when it is first needed.

    `calibrate` is a text file. `settings` are flags of `tilewright generate`, as `weight_bits=4`.
    """

    def __init__(
        self,
        folder: StrPath,
        hw_config: HWConfig | None = None,
        *,
        context: int | None = None,
        calibrate: StrPath | None = None,
        check: bool = False,
        **settings: Setting,
    ) -> None:
        self._folder = ModelFolder(folder)
        self.context = self._folder.choose_context(context)
        self._hw_config = hw_config
        self._calibrate, self._check, self._settings = calibrate, check, settings
        self._program: Program | None = None

    def _started(self) -> Program:
        if self._program is None:
            program = Program(
                self._folder,
                scores=False,
                context=self.context,
                calibrate=self._calibrate,
                hw_config=self._hw_config,
                settings=self._settings,
            )
            program.start(self._check)
            self._program = program
        return self._program

    def save(self, folder: StrPath) -> None:
        """Write the fixed-point models prompt.onnx and token.onnx, program.c and program.qo."""
        self._started().save(folder)

    def _encode(self, prompt: str, chat: bool) -> list[int]:
        turn = {"role": "user", "content": prompt}
        tokens = self._folder.encode_chat([turn]) if chat else self._folder.encode(prompt)
        if not tokens:
            raise InputError("--prompt is empty")
        if len(tokens) > self.context:
            raise InputError(
                f"the prompt has {len(tokens)} tokens, and --context is {self.context}: "
                "shorten the one or raise the other"
            )
        return tokens

    def _time_contexts(self, program: Program) -> list[dict[str, Any]]:
        """A token at each power of two, and at the end. What the cache holds changes no cycle."""
        powers = (SHORTEST_TIMED_CONTEXT << shift for shift in range(self.context.bit_length()))
        costs = []
        for length in [*(length for length in powers if length < self.context), self.context]:
            program.move(length - 1)
            program.feed([0])
            costs.append(program.report())
        return costs

    def generate(
        self,
        prompt: str,
        max_tokens: int,
        *,
        chat: bool = False,
        temperature: float = 0,
        seed: int = 0,
        on_text: Callable[[str], object] | None = None,
    ) -> Generation:
        """Continue the prompt or, with `chat`, answer it. `on_text` gets each piece as it comes."""
        if max_tokens < 1 or seed < 0 or not 0 <= temperature < math.inf:
            raise InputError("max_tokens must be 1 or more, and temperature and seed 0 or more")
        tokens = self._encode(prompt, chat)
        prompt_length, program = len(tokens), self._started()
        random = np.random.default_rng(seed)
        # Some tokenizers drop the space that starts a text, so the prompt's end goes before it.
        start = prompt_length if chat else max(prompt_length - 4, 0)
        lead = len(self._folder.decode(tokens[start:]))
        costs: list[dict[str, Any]] = []
        rows, shown, stop = [], "", None
        program.move(0)
        while stop is None:
            rows.append(program.feed(tokens[-1:] if costs else tokens)[0])
            costs.append(program.report())
            tokens.append(_choose_token(rows[-1], temperature, random))
            stop = self._reason_to_stop(tokens, len(rows) == max_tokens)
            text = self._folder.decode(tokens[start:])[lead:]
            if stop or not text.endswith("\N{REPLACEMENT CHARACTER}"):  # or half a character
                if on_text:
                    on_text(text[len(shown) :])
                shown = text
        facts = {
            "model": str(self._folder.path),
            "prompt": prompt,
            "text": shown,
            "stopped_by": stop,
            "check": "passed" if self._check else None,
        }
        report = describe_generation(facts, costs, self._time_contexts(program))
        return Generation(shown, np.array(tokens, np.int64), np.stack(rows), report)

    def _reason_to_stop(self, tokens: list[int], has_enough: bool) -> str | None:
        if tokens[-1] in self._folder.end_tokens:
            return "end_token"
        if has_enough:
            return "max_tokens"
        return "context" if len(tokens) > self.context else None
