"""The folder that Optimum writes: a model, its tokenizer, and what they say of themselves."""

import json
from importlib.resources import files
from pathlib import Path
from typing import Any

from .._native import StrPath
from ..errors import FileError, InputError

MOST_TEXT_BYTES = 64 << 20
USUAL_CONTEXT = 2048
_EXPORT_HINT = "optimum-cli export onnx --model NAME FOLDER writes one"

# Calibration starts with this where there is a template, so that it meets the template's tokens.
_CONVERSATION = [
    {"role": "user", "content": "How long should I boil an egg?"},
    {"role": "assistant", "content": "About six minutes for a soft yolk, and ten for a hard one."},
    {"role": "user", "content": "Thanks! Now tell me something about rivers."},
]


def read_text(path: StrPath) -> str:
    try:
        if Path(path).stat().st_size > MOST_TEXT_BYTES:
            raise InputError(f"{path} is over {MOST_TEXT_BYTES >> 20}MB")
        text = Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise FileError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text: save it in that encoding")
    if not text.strip():
        raise InputError(f"{path} is empty")
    return text


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(read_text(path)) if path.exists() else {}
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} is not a JSON object")
    return content


def _read_tokenizer(path: Path) -> Any:
    from tokenizers import Tokenizer

    description = _read_json(path) | {"truncation": None, "padding": None}
    try:
        tokenizer = Tokenizer.from_str(json.dumps(description))
        # Optimum installs a version before 1.0, which has no such step.
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    except Exception as error:  # tokenizers raises no narrower one
        raise InputError(f"{path}: {error}") from None


def _refuse_in_template(message: str) -> None:
    raise InputError(f"--chat: the template says: {message}")


class ModelFolder:
    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        self.model = self.path / "model.onnx"
        for needed in (self.model, self.path / "tokenizer.json"):
            if not needed.is_file():
                raise InputError(f"{path} is not a folder with {needed.name}: {_EXPORT_HINT}")
        self._tokenizer = _read_tokenizer(self.path / "tokenizer.json")
        self._config = _read_json(self.path / "config.json")
        self._config |= _read_json(self.path / "generation_config.json")
        self._tokenizer_config = _read_json(self.path / "tokenizer_config.json")

    @property
    def end_tokens(self) -> list[int]:
        ends = self._config.get("eos_token_id")
        return ends if isinstance(ends, list) else [] if ends is None else [ends]

    def choose_context(self, wanted: int | None) -> int:
        most = self._config.get("max_position_embeddings") or self._config.get("n_positions")
        if wanted is None:
            return min(USUAL_CONTEXT, int(most or USUAL_CONTEXT))
        if most and wanted > most:
            raise InputError(f"--context {wanted} is more than the model's {most} positions")
        return wanted

    def encode(self, text: str) -> list[int]:
        return self._encode(text, adds_special_tokens=True)

    def _encode(self, text: str, adds_special_tokens: bool) -> list[int]:
        try:
            text.encode()
        except UnicodeEncodeError:
            raise InputError("the text is not UTF-8") from None
        return list(self._tokenizer.encode(text, add_special_tokens=adds_special_tokens).ids)

    def decode(self, tokens: list[int]) -> str:
        return str(self._tokenizer.decode(tokens))

    def _template(self) -> str | None:
        file = self.path / "chat_template.jinja"
        template = read_text(file) if file.exists() else self._tokenizer_config.get("chat_template")
        return template if isinstance(template, str) else None

    def encode_chat(self, messages: list[dict[str, str]]) -> list[int]:
        """The tokens of a conversation, up to where the model's answer starts."""
        from jinja2 import TemplateError, sandbox

        template = self._template()
        if template is None:
            raise InputError(f"--chat: {self.path} has no chat template")
        tokens = {
            name: token["content"] if isinstance(token, dict) else token
            for name, token in self._tokenizer_config.items()
            if name.endswith("_token") and token
        }
        environment = sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        try:
            text = environment.from_string(template).render(
                tokens,
                messages=messages,
                add_generation_prompt=True,
                raise_exception=_refuse_in_template,
            )
        except TemplateError as error:
            raise InputError(f"the chat template of {self.path}: {error}") from None
        return self._encode(text, adds_special_tokens=False)

    def calibration_tokens(self, path: StrPath | None) -> list[int]:
        shipped = files(__package__) / "calibration.txt"
        text = shipped.read_text(encoding="utf-8") if path is None else read_text(path)
        return (self.encode_chat(_CONVERSATION) if self._template() else []) + self.encode(text)
