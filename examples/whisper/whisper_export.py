"""Export Whisper as two ONNX graphs of fixed shape, with what the host needs beside them.

    python whisper_export.py FOLDER

encoder.onnx takes the spectrogram of one window, and gives the keys and values that each decoder
layer attends to. decoder.onnx takes those, a token and its position, and gives the next token's
logits. Its cache has a fixed length: a step replaces the row at its position and masks the rows
after it. host.json has the mel filters, the vocabulary and the rules for choosing tokens.
"""

import argparse
import json
import warnings
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

MODEL = "openai/whisper-tiny"
OPSET = 17
MASKED = -1e9


def split_heads(rows: Tensor, attention: torch.nn.Module) -> Tensor:
    """[rows, width] as [heads, rows, width of a head]."""
    return rows.reshape(-1, attention.num_heads, attention.head_dim).transpose(0, 1)


def attend(
    attention: torch.nn.Module, x: Tensor, keys: Tensor, values: Tensor, seen: Tensor | None = None
) -> Tensor:
    queries = split_heads(attention.q_proj(x) * attention.scaling, attention)
    scores = queries @ keys.transpose(1, 2)
    if seen is not None:
        scores = torch.where(seen, scores, MASKED)
    mixed = scores.softmax(-1) @ values
    return attention.out_proj(mixed.transpose(0, 1).reshape(-1, attention.embed_dim))


def keys_and_values(attention: torch.nn.Module, x: Tensor) -> list[Tensor]:
    return [split_heads(project(x), attention) for project in (attention.k_proj, attention.v_proj)]


def feed_forward(layer: torch.nn.Module, x: Tensor) -> Tensor:
    return layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(x))))


class Encoder(torch.nn.Module):
    def __init__(self, whisper: torch.nn.Module) -> None:
        super().__init__()
        self.encoder, self.readers = whisper.model.encoder, whisper.model.decoder.layers

    def forward(self, mel: Tensor) -> list[Tensor]:
        gelu = torch.nn.functional.gelu
        x = gelu(self.encoder.conv2(gelu(self.encoder.conv1(mel))))[0].T
        x = x + self.encoder.embed_positions.weight
        for layer in self.encoder.layers:
            normal = layer.self_attn_layer_norm(x)
            x = x + attend(layer.self_attn, normal, *keys_and_values(layer.self_attn, normal))
            x = x + feed_forward(layer, x)
        x = self.encoder.layer_norm(x)
        return [part for layer in self.readers for part in keys_and_values(layer.encoder_attn, x)]


class Decoder(torch.nn.Module):
    def __init__(self, whisper: torch.nn.Module) -> None:
        super().__init__()
        self.decoder, self.head = whisper.model.decoder, whisper.proj_out

    def forward(
        self, token: Tensor, position: Tensor, audio: list[Tensor], cache: list[Tensor]
    ) -> list[Tensor]:
        places = torch.arange(cache[0].shape[1])
        is_new, seen = places[:, None] == position, places <= position
        x = self.decoder.embed_tokens(token) + self.decoder.embed_positions.weight[position]
        updated = []
        for index, layer in enumerate(self.decoder.layers):
            pair = slice(2 * index, 2 * index + 2)
            rows = keys_and_values(layer.self_attn, normal := layer.self_attn_layer_norm(x))
            updated += [torch.where(is_new, *both) for both in zip(rows, cache[pair], strict=True)]
            x = x + attend(layer.self_attn, normal, updated[-2], updated[-1], seen)
            x = x + attend(layer.encoder_attn, layer.encoder_attn_layer_norm(x), *audio[pair])
            x = x + feed_forward(layer, x)
        return [self.head(self.decoder.layer_norm(x)), *updated]


def trained() -> tuple[torch.nn.Module, dict[str, Any]]:
    """The published model, and its rules for English without timestamps."""
    whisper = transformers.WhisperForConditionalGeneration.from_pretrained(MODEL)
    tokenizer = transformers.WhisperTokenizer.from_pretrained(MODEL)
    rules = whisper.generation_config
    # The vocabulary spells a printable byte as itself, and the others as letters from U+0100 on.
    plain = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    others = (byte for byte in range(0x100) if byte not in plain)
    byte_of = {chr(b): b for b in plain} | {chr(at): b for at, b in enumerate(others, 0x100)}
    pieces = tokenizer.convert_ids_to_tokens(list(range(rules.eos_token_id)))
    prompt = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
    return whisper.eval(), {
        "pieces": [bytes(byte_of[letter] for letter in piece).hex() for piece in pieces],
        "prompt": tokenizer.convert_tokens_to_ids(prompt),
        "never": rules.suppress_tokens,
        "never_first": rules.begin_suppress_tokens,
    }


def seeded() -> tuple[torch.nn.Module, dict[str, Any]]:
    """A toy of the same architecture, for windows of a second. Its words are numbers."""
    torch.manual_seed(0)
    words = 96
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 64}
    config = transformers.WhisperConfig(
        vocab_size=words + 2,
        d_model=32,
        max_source_positions=50,
        max_target_positions=24,
        pad_token_id=words,
        init_std=0.2,
        tie_word_embeddings=False,  # or it would repeat the token that it is given
        **{f"{part}_{key}": size for part in ("encoder", "decoder") for key, size in sizes.items()},
    )
    return transformers.WhisperForConditionalGeneration(config).eval(), {
        "pieces": [f" {word}".encode().hex() for word in range(words)],
        "prompt": [words + 1],
        "never": [],
        "never_first": [words],
    }


def export(whisper: torch.nn.Module, rules: dict[str, Any], folder: Path) -> None:
    def save(graph: torch.nn.Module, example: Any, inputs: list[str], outputs: list[str]) -> None:
        torch.onnx.export(
            graph.eval(),
            example,
            folder / f"{type(graph).__name__.lower()}.onnx",
            input_names=inputs,
            output_names=outputs,
            opset_version=OPSET,
            dynamo=False,
        )

    def names(prefix: str) -> list[str]:
        layers = range(config.decoder_layers)
        return [f"{prefix}_{part}{layer}" for layer in layers for part in ("keys", "values")]

    config = whisper.config
    folder.mkdir(parents=True, exist_ok=True)
    mel = torch.zeros(1, config.num_mel_bins, 2 * config.max_source_positions)
    save(Encoder(whisper), (mel,), ["mel"], names("audio"))

    # Whisper keeps the other half of its positions for the text before the window.
    context = config.max_target_positions // 2
    heads = config.decoder_attention_heads
    audio, cache = (
        [torch.zeros(heads, rows, config.d_model // heads) for _ in names("")]
        for rows in (config.max_source_positions, context)
    )
    save(
        Decoder(whisper),
        (torch.tensor([0]), torch.tensor([0]), audio, cache),
        ["token", "position", *names("audio"), *names("past")],
        ["logits", *names("present")],
    )

    filters = transformers.WhisperFeatureExtractor(config.num_mel_bins).mel_filters
    host = {
        "frames": mel.shape[2],
        "filters": filters.T.tolist(),
        "context": context,
        "states": dict(zip(names("past"), names("present"), strict=True)),
    }
    (folder / "host.json").write_text(json.dumps(host | rules))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeded", action="store_true", help="a toy, and no download")
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # the tracer warns of every shape that it fixes
    with torch.no_grad():
        export(*(seeded() if options.seeded else trained()), options.folder)
