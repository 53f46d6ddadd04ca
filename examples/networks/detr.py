# %% [markdown]
# # DETR from pixels to boxes
#
# DETR is a ResNet, a transformer and two small heads, with no suppression afterwards, so all of it
# runs on the processor as one program. This compiles it twice: as it is, and with the decoder's
# attention written by hand in C.

# %%
import argparse
import sys
from pathlib import Path

import common
import detr_attention
from PIL import Image, ImageOps

from tilewright import HWConfig, InferenceEngine, Job, ModelHelper, quantize, vision

parser = argparse.ArgumentParser(description="Run DETR from pixels to boxes.")
parser.add_argument("--depth", type=int, choices=[50, 101], default=101, help="of the ResNet")
parser.add_argument("--height", type=int, default=384)
parser.add_argument("--width", type=int, default=960)
parser.add_argument("--seeded", action="store_true", help="random weights, and no download")
parser.add_argument("--photos", type=Path, help="a folder to calibrate on (default: from COCO)")
parser.add_argument("--samples", type=int, default=100, help="how many of them")
parser.add_argument("--photo", type=Path, help="the one to run (default: the folder's last)")
options = common.read_options(parser, "detr")

hardware = HWConfig(ocm_size="8MB", clock_freq_ghz=1.56, ext_rd_bw="64GBps", ext_wr_bw="64GBps")
size = (options.width, options.height)
# DETR was trained on photos in their own proportions, and misreads ones that are stretched.
reader = ModelHelper(size, mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225], fit="letterbox")

# %% [markdown]
# ## Export and quantize
#
# The position encoding, the masks and the decoder's first self-attention do not depend on the
# image, and are folded into constants.

# %%
photos = options.photos or common.coco_photos()
photo = options.photo or common.list_photos(photos)[-1]
pixels = reader.load_image(photo)
network = f"detr-resnet-{options.depth}"
model_path, trained = common.exported(network, options.height, options.width, options.seeded)
quantized = quantize(model_path, options.samples, reader, photos, output_folder=options.out)

# %% [markdown]
# ## Compile and simulate

# %%
native = Job(quantized.model_path, hardware, output_folder=options.out / "native")
native.compile()
outputs = {"Simulator": native.run_inference_harness(pixels)}
print(native)
native.plot_run_statistics()

# %% [markdown]
# ## Attention as a custom op
#
# `detr_attention.py` replaces each of the decoder's attention cores by a call to the function in
# `detr_attention.c`. With `validate_iss`, each call is checked against the nodes that it replaced.

# %%
custom_path = options.out / "custom_attention.onnx"
count = detr_attention.replace_decoder_attention(quantized.model_path, custom_path)
print(f"Replaced {count} attention cores")
custom = Job(
    custom_path,
    hardware,
    quantized.tensor_ranges_path,
    attn_stub_src_path=detr_attention.KERNEL,
    validate_iss=True,
    output_folder=options.out / "custom",
)
custom.compile()
outputs["Simulator, custom attention"] = custom.run_inference_harness(pixels, compare_ort=False)
print(custom)
custom.save_run()

# %% [markdown]
# ## Compare the detections
#
# Of the INT8 model's ten best detections, each program should find at least eight, with the same
# label and an IoU above 0.5.

# %%
if trained:
    outputs["INT8"] = native.run(pixels, InferenceEngine.QUANTIZED)
    outputs["Float"] = Job(model_path).run(pixels, InferenceEngine.FLOAT)
    found = {
        name: vision.decode_queries(output["pred_logits"], output["pred_boxes"], size)
        for name, output in outputs.items()
    }
    picture = ImageOps.exif_transpose(Image.open(photo))
    panels = {
        name: vision.overlay(
            picture, found[name].above(0.7).unletterboxed(picture.size), common.COCO_CATEGORIES
        )
        for name in ["Float", "Simulator", "Simulator, custom attention"]
    }
    common.show(vision.side_by_side(panels), options.out / "detections.png")
    for name in ["Simulator", "Simulator, custom attention"]:
        agreement = vision.match(found["INT8"].top(10), found[name].top(10))
        print(f"{name}: {agreement}")
        if agreement.found < 8:
            sys.exit("That is too few.")
else:
    print("The weights are random, so there are no detections to show. Try --depth 50.")
