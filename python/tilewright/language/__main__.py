"""Where the command hands a language model over. It has checked the flags already.

The arguments are the task, the folder, the hardware as JSON, and then each flag's name and value.
"""

import json
import re
import signal
import sys
import warnings
from pathlib import Path
from typing import Any

from ..errors import CheckError, DeviceFault, Error, InternalError
from ..hw_config import HWConfig
from .folder import ModelFolder
from .model import LanguageModel
from .program import Program
from .report import format_scores
from .scoring import score_text

_NUMBERS = {"context": int, "max_tokens": int, "seed": int, "temperature": float}
_EXIT_CHECK_FAILED, _EXIT_BAD_INPUT = 1, 2


def _printable(text: str) -> str:
    """A model's text must not steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)


def _message(kind: str, text: object) -> None:
    print(f"tilewright: {kind}: {_printable(str(text))}", file=sys.stderr)


def _show(text: str) -> None:
    print(_printable(text), end="", flush=True)


def _take(flags: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: flags.pop(name) for name in names if name in flags}


def _generate(folder: str, hardware: HWConfig, flags: dict[str, Any]) -> None:
    wishes = _take(flags, "prompt", "max_tokens", "chat", "temperature", "seed")
    out, as_json = flags.pop("out", None), flags.pop("json", False)
    model = LanguageModel(folder, hardware, **flags)
    generation = model.generate(**wishes, on_text=None if as_json else _show)
    if out:
        model.save(out)
        generation.save(out)
    print(json.dumps(generation.report, indent=2) if as_json else f"\n\n{generation}")


def _eval(folder: str, hardware: HWConfig, flags: dict[str, Any]) -> None:
    as_json = flags.pop("json", False)
    report = score_text(folder, flags.pop("text"), hardware, **flags)
    print(json.dumps(report, indent=2) if as_json else format_scores(report))


def _fix(folder: str, _hardware: HWConfig, flags: dict[str, Any]) -> None:
    model, out = ModelFolder(folder), Path(flags.pop("out"))
    context = model.choose_context(flags.pop("context", None))
    calibrate = flags.pop("calibrate", None)
    Program(
        model, scores=False, context=context, calibrate=calibrate, hw_config=None, settings=flags
    ).save(out)


def main(task: str, folder: str, hardware: str, *words: str) -> int:
    for number in (signal.SIGPIPE, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    warnings.showwarning = lambda message, *_: _message("warning", message)
    names = (word.replace("-", "_") for word in words[::2])
    flags = {name: _NUMBERS.get(name, str)(v) for name, v in zip(names, words[1::2], strict=True)}
    try:
        tasks = {"generate": _generate, "eval": _eval, "fix": _fix}
        tasks[task](folder, HWConfig.from_dict(json.loads(hardware)), flags)
    except Error as error:
        _message("error", error)
        has_failed = isinstance(error, CheckError | DeviceFault | InternalError)
        return _EXIT_CHECK_FAILED if has_failed else _EXIT_BAD_INPUT
    except ModuleNotFoundError as error:
        _message(
            "error", f"{sys.executable} lacks {error.name}: pip install 'tilewright[language]'"
        )
        return _EXIT_BAD_INPUT
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
