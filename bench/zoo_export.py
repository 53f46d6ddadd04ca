"""Export the networks that bench/zoo.py measures, each with samples in NAME.samples/.

MiniLM, Whisper and wav2vec2 have their trained weights. The image networks have seeded ones, with
BatchNorm statistics fitted to the photos so that activations have a realistic size.
"""

import argparse
import wave
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from torch import nn
from torchvision import models

SAMPLES = 20
Sample = dict[str, Any]
Export = tuple[Any, list[Sample]]

SENTENCES = [
    "The ferry leaves at six, unless the fog has not lifted by then.",
    "Add the flour slowly and keep stirring until the sauce thickens.",
    "Why does my laptop get so hot when I compile a large program?",
    "Interest rates rose again in March, and house sales slowed.",
    "She scored twice in the second half, but her team still lost.",
    "A cache keeps recent data close to the processor.",
    "Please send the signed contract back before Friday.",
    "Owls hunt at night and can hear a mouse under the snow.",
    "The museum's new wing holds maps from four centuries.",
    "Take one tablet a day, with water, after a meal.",
]


class UNet(nn.Module):
    """Four levels down and up, with transposed convolutions and two classes."""

    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256, 512)) -> None:
        super().__init__()
        self.down = nn.ModuleList(map(self.block, (3, *widths), widths))
        rising = widths[-2::-1]
        self.grow = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in rising)
        self.up = nn.ModuleList(self.block(2 * width, width) for width in rising)
        self.head = nn.Conv2d(widths[0], 2, 1)

    @staticmethod
    def block(inputs: int, width: int) -> Any:
        layers = []
        for channels in (inputs, width):
            convolution = nn.Conv2d(channels, width, 3, padding=1, bias=False)
            layers += [convolution, nn.BatchNorm2d(width), nn.ReLU()]
        return nn.Sequential(*layers)

    def forward(self, x: Any) -> Any:
        skips = [self.down[0](x)]
        for block in self.down[1:]:
            skips.append(block(nn.functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for grow, block in zip(self.grow, self.up, strict=True):
            x = block(torch.cat([skips.pop(), grow(x)], 1))
        return self.head(x)


class FirstOutput(nn.Module):
    """A network that returns a mapping, called with its inputs by name."""

    def __init__(self, network: Any, names: list[str]) -> None:
        super().__init__()
        self.network, self.names = network, names

    def forward(self, *inputs: Any) -> Any:
        return next(iter(self.network(**dict(zip(self.names, inputs, strict=True))).values()))


def deeplab() -> Any:
    network = models.segmentation.deeplabv3_resnet50(weights_backbone=None, num_classes=21)
    return FirstOutput(network, ["x"])


def read_photo(path: Path, side: int) -> Any:
    pixels = np.asarray(Image.open(path).convert("RGB").resize((side, side)), np.float32)
    return torch.from_numpy((pixels - 114) / 57).permute(2, 0, 1)[None].contiguous()


def seeded(make: Callable[[], Any], side: int, photos: Path) -> Export:
    torch.manual_seed(0)
    network = make().eval()
    images = [read_photo(path, side) for path in sorted(photos.glob("*.jpg"))[:SAMPLES]]
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            # With the initial bias of 0, so deep a network amplifies any noise beyond its signal.
            nn.init.uniform_(module.bias, 0.5, 1.5)
            nn.init.uniform_(module.weight, 0.5, 1)
            module.train().momentum = 1.0
    network(torch.cat(images[:8]))
    return network, [{"input": image} for image in images]


def minilm(photos: Path) -> Export:
    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokenize = transformers.AutoTokenizer.from_pretrained(name)
    random = np.random.default_rng(0)
    texts = [" ".join(random.permutation(SENTENCES)[: 1 + i % 9]) for i in range(SAMPLES)]
    options = {"padding": "max_length", "truncation": True, "max_length": 128}
    samples = [dict(tokenize(text, return_tensors="pt", **options)) for text in texts]
    network = transformers.AutoModel.from_pretrained(name, attn_implementation="eager")
    return FirstOutput(network, list(samples[0])), samples


def hum(seed: int, rate: int = 16000) -> Any:
    """Bursts of a gliding tone with harmonics, over faint noise: a rough stand-in for speech."""
    random = np.random.default_rng(seed)
    time = np.arange(rate * random.integers(8, 30)) / rate
    pitch = random.uniform(90, 220) * (1 + 0.2 * np.sin(time * random.uniform(2, 6)))
    phase = 2 * np.pi * np.cumsum(pitch) / rate
    voice = sum(np.sin(k * phase) * np.sin(time * random.uniform(1, 9)) / k for k in range(1, 25))
    return 0.1 * voice * np.maximum(np.sin(time * 11), 0) + random.normal(0, 0.003, time.size)


def whisper(photos: Path) -> Export:
    name = "openai/whisper-tiny"
    features = transformers.AutoFeatureExtractor.from_pretrained(name)
    samples = [
        dict(features(hum(i), sampling_rate=16000, return_tensors="pt")) for i in range(SAMPLES)
    ]
    network = transformers.WhisperModel.from_pretrained(name, attn_implementation="eager").encoder
    return FirstOutput(network, list(samples[0])), samples


def wav2vec2(speech: Path, rate: int = 16000, seconds: int = 5) -> Export:
    name, length = "facebook/wav2vec2-base-960h", rate * seconds
    with wave.open(str(speech)) as file:
        if (file.getframerate(), file.getnchannels(), file.getsampwidth()) != (rate, 1, 2):
            raise SystemExit(f"{speech} must have one channel of 16 bits at {rate} Hz")
        sound = np.frombuffer(file.readframes(file.getnframes()), "<i2") / 2**15
    features = transformers.AutoFeatureExtractor.from_pretrained(name)
    samples = [
        {"input_values": features(clip, sampling_rate=rate, return_tensors="pt").input_values}
        for clip in sound[: sound.size // length * length].reshape(-1, length)
    ]
    network = transformers.Wav2Vec2ForCTC.from_pretrained(name, attn_implementation="eager")
    return FirstOutput(network, ["input_values"]), samples


NETWORKS: dict[str, Callable[[Path], Export]] = {
    "mobilenet_v2": partial(seeded, models.mobilenet_v2, 224),
    "mobilenet_v3": partial(seeded, models.mobilenet_v3_large, 224),
    "efficientnet_b0": partial(seeded, models.efficientnet_b0, 224),
    "unet": partial(seeded, UNet, 256),
    "deeplab_v3": partial(seeded, deeplab, 256),
    "minilm": minilm,
    "whisper_encoder": whisper,
}


def export(network: Any, samples: list[Sample], path: Path) -> None:
    folder = path.with_suffix(".samples")
    folder.mkdir(parents=True, exist_ok=True)
    for index, sample in enumerate(samples):
        np.savez(folder / f"{index:02}.npz", **{k: value.numpy() for k, value in sample.items()})
    draft = path.with_suffix(".part")
    torch.onnx.export(
        network.eval(),
        tuple(samples[0].values()),
        draft,
        input_names=list(samples[0]),
        output_names=["output"],
        opset_version=17,
        dynamo=False,
    )
    draft.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help=f"a folder with at least {SAMPLES} .jpg files")
    parser.add_argument("models", type=Path)
    parser.add_argument("--only", nargs="*", choices=list(NETWORKS), default=list(NETWORKS))
    parser.add_argument("--speech", type=Path, help="a WAV file, with which wav2vec2 is added")
    args = parser.parse_args()
    if len(list(args.photos.glob("*.jpg"))) < SAMPLES:
        parser.error(f"{args.photos} has fewer than {SAMPLES} .jpg files")
    with torch.no_grad():
        for name in args.only:
            export(*NETWORKS[name](args.photos), args.models / f"{name}.onnx")
        if args.speech:
            export(*wav2vec2(args.speech), args.models / "wav2vec2.onnx")


if __name__ == "__main__":
    main()
