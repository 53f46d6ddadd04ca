"""The host's share of Whisper: sound to spectrograms, logits to tokens, and tokens to text."""

import json
import re
import sys
import wave
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

RATE = 16_000
FFT_SIZE = 400
HOP = 160
DECADES = 8  # of power that a spectrogram keeps, below its loudest

Array = NDArray[Any]
Tensors = dict[str, Array]
Network = Callable[[Tensors], Tensors]


def read_wav(path: Path) -> Array:
    """One channel at 16 kHz, between -1 and 1."""
    try:
        with wave.open(str(path)) as file:
            form, data = file.getparams(), file.readframes(file.getnframes())
    except (OSError, EOFError, wave.Error) as error:
        sys.exit(f"{path}: cannot read it as a WAV file: {str(error) or 'it ends early'}")
    if form.sampwidth != 2:
        sys.exit(f"{path}: its samples have {8 * form.sampwidth} bits, and must have 16")
    count = len(data) // (2 * form.nchannels)
    length = count * RATE // max(form.framerate, 1)
    if not length or not form.framerate:
        sys.exit(f"{path}: there is no sound in it")
    channels = np.frombuffer(data, "<i2", count * form.nchannels).reshape(count, -1)
    sound: Array = channels.mean(axis=1) / 2**15
    if form.framerate != RATE:
        sound = np.fft.irfft(np.fft.rfft(sound), length) * length / count
    return sound


@dataclass
class Host:
    """What whisper_export.py writes to host.json."""

    frames: int  # of a window's spectrogram
    filters: list[list[float]]
    context: int  # rows of the decoder's cache
    states: dict[str, str]
    pieces: list[str]  # each text token's bytes, in hex. The token after these ends a window
    prompt: list[int]
    never: list[int]
    never_first: list[int]

    @classmethod
    def load(cls, path: Path) -> "Host":
        return cls(**json.loads(path.read_text()))

    def spectrograms(self, sound: Array) -> list[Array]:
        """The log-mel spectrogram of each window. Silence fills the last."""
        size = self.frames * HOP
        taper = np.hanning(FFT_SIZE + 1)[:-1]
        result = []
        for window in np.pad(sound, (0, -len(sound) % size)).reshape(-1, size):
            padded = np.pad(window, FFT_SIZE // 2, "reflect")
            slices = np.lib.stride_tricks.sliding_window_view(padded, FFT_SIZE)[:size:HOP]
            power = np.abs(np.fft.rfft(slices * taper)) ** 2
            level = np.log10(np.maximum(np.array(self.filters) @ power.T, 1e-10))
            level = np.maximum(level, level.max() - DECADES)
            result.append((level[None] / 4 + 1).astype(np.float32))
        return result

    def decode(self, decoder: Network, audio: Tensors) -> list[int]:
        """The likeliest token at each step of one window, until it ends or the cache is full."""
        end = len(self.pieces)
        tokens = list(self.prompt)
        for position in range(self.context):
            step = {"token": np.array([tokens[position]]), "position": np.array([position])}
            logits = decoder(step | audio)["logits"][0]
            if position + 1 < len(self.prompt):
                continue
            is_first = len(tokens) == len(self.prompt)
            scores = logits.copy()
            scores[self.never + (self.never_first if is_first else [])] = -np.inf
            token = int(scores[: end + 1].argmax())
            if token == end:
                break
            tokens.append(token)
        return tokens[len(self.prompt) :]

    def text(self, tokens: list[int]) -> str:
        data = bytes.fromhex("".join(self.pieces[token] for token in tokens))
        return data.decode(errors="replace").strip()


def words(text: str) -> list[str]:
    """Without case or punctuation."""
    return re.findall(r"\w+(?:'\w+)*", text.lower())


def word_errors(expected: list[str], found: list[str]) -> int:
    """The fewest words to replace, insert or delete to make one list the other."""
    above = list(range(len(found) + 1))
    for index, word in enumerate(expected):
        row = [index + 1]
        for column, other in enumerate(found):
            row.append(min(above[column] + (word != other), above[column + 1] + 1, row[-1] + 1))
        above = row
    return above[-1]
