"""Export the examples' PyTorch networks to ONNX.

    python export.py detr-resnet-50 detr.onnx --size 384x960

Where trained weights cannot be downloaded, --seeded gives the same architecture with random ones.
Such a model takes the same cycles as the trained one, and its results mean nothing.
"""

import argparse
import sys
import warnings
from pathlib import Path

import onnx
import torch

OPSET = 17
NO_WEIGHTS = 3  # the exit status when the trained weights cannot be downloaded


class Fields(torch.nn.Module):
    """Gives some fields of a transformers model's result as plain tensors."""

    def __init__(self, network: torch.nn.Module, *fields: str) -> None:
        super().__init__()
        self.network, self.fields = network, fields

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        result = self.network(pixel_values=pixels)
        return tuple(result[field] for field in self.fields)


def fit_batch_norms(backbone: torch.nn.Module) -> None:
    """Set each norm's statistics to what reaches it, so that random weights stay bounded."""

    def fit(norm: torch.nn.Module, inputs: tuple[torch.Tensor]) -> None:
        norm.running_mean.copy_(inputs[0].mean((0, 2, 3)))
        norm.running_var.copy_(inputs[0].var((0, 2, 3)))

    hooks = []
    for name, norm in backbone.named_modules():
        if hasattr(norm, "running_var"):
            # A block's last norm starts small, as in training, or the blocks amplify any noise.
            norm.weight.data.uniform_(*((0.1, 0.3) if name.endswith("bn3") else (0.8, 1.2)))
            hooks.append(norm.register_forward_pre_hook(fit))
    backbone(torch.randn(1, 3, 256, 256))
    for hook in hooks:
        hook.remove()


def mask_rcnn(size: tuple[int, int], seeded: bool, **settings: float) -> torch.nn.Module:
    from torchvision.models.detection import maskrcnn_resnet50_fpn

    network = maskrcnn_resnet50_fpn(
        weights=None if seeded else "DEFAULT",
        weights_backbone=None,
        min_size=min(size),
        max_size=max(size),
        **settings,
    ).eval()
    if seeded:
        fit_batch_norms(network.backbone.body)
    return network


def whole_mask_rcnn(size: tuple[int, int], seeded: bool) -> torch.nn.Module:
    """With few proposals, and each mask left at 28 by 28, as pasting it takes a computed size."""
    counts = {"rpn_pre_nms_top_n_test": 40, "rpn_post_nms_top_n_test": 16}
    network = mask_rcnn(size, seeded, box_detections_per_img=4, **counts)
    network.transform.postprocess = lambda result, *_: result
    if seeded:
        # Or no class of 91 would pass the threshold, and every mask would be even.
        network.roi_heads.box_predictor.cls_score.weight.mul_(8)
        network.roi_heads.mask_predictor.mask_fcn_logits.weight.mul_(4)
    return network


def detr(depth: int, seeded: bool) -> torch.nn.Module:
    from transformers import DetrConfig, DetrForObjectDetection

    # Eager attention exports as plain MatMul and Softmax nodes.
    if seeded:
        config = DetrConfig(backbone=f"resnet{depth}", num_labels=91, attn_implementation="eager")
        network = DetrForObjectDetection(config).eval()
        fit_batch_norms(network.model.backbone.model)
        # Biases start at zero, and the exporter would merge equal ones.
        for name, parameter in network.named_parameters():
            if name.endswith("bias"):
                parameter.normal_(std=0.02)
    else:
        name = f"facebook/detr-resnet-{depth}"
        network = DetrForObjectDetection.from_pretrained(name, attn_implementation="eager")
    return Fields(network, "logits", "pred_boxes")


def vit() -> torch.nn.Module:
    from transformers import ViTForImageClassification

    name = "google/vit-base-patch16-224"
    network = ViTForImageClassification.from_pretrained(name, attn_implementation="eager")
    return Fields(network, "logits")


def build(name: str, size: tuple[int, int], seeded: bool) -> tuple[torch.nn.Module, list[str]]:
    """The network, and the names of its input and outputs."""
    if name.startswith("mask-rcnn"):
        make = mask_rcnn if name == "mask-rcnn" else whole_mask_rcnn
        return make(size, seeded), ["image", "boxes", "labels", "scores", "masks"]
    if name == "vit-base":
        return vit(), ["pixel_values", "logits"]
    depth = int(name.rpartition("-")[2])
    return detr(depth, seeded), ["pixel_values", "pred_logits", "pred_boxes"]


def height_and_width(text: str) -> tuple[int, int]:
    height, width = map(int, text.lower().split("x"))
    return height, width


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument(
        "network",
        choices=["mask-rcnn", "mask-rcnn-whole", "detr-resnet-50", "detr-resnet-101", "vit-base"],
    )
    parser.add_argument("path", type=Path)
    parser.add_argument("--size", type=height_and_width, default="224x224", metavar="HEIGHTxWIDTH")
    parser.add_argument("--seeded", action="store_true", help="random weights, and no download")
    args = parser.parse_args()
    if args.seeded and args.network == "vit-base":
        parser.error("vit-base comes only with its trained weights")

    warnings.simplefilter("ignore")  # the tracer warns of every shape that it fixes
    torch.manual_seed(0)
    try:
        network, names = build(args.network, args.size, args.seeded)
    except OSError as error:
        print(f"cannot download the weights of {args.network}: {error}", file=sys.stderr)
        return NO_WEIGHTS

    args.path.parent.mkdir(parents=True, exist_ok=True)
    draft = args.path.with_suffix(".part")
    torch.onnx.export(
        network.eval(),
        (torch.rand(1, 3, *args.size),),
        draft,
        input_names=names[:1],
        output_names=names[1:],
        opset_version=OPSET,
        dynamo=False,
    )
    onnx.checker.check_model(draft)
    draft.replace(args.path)
    return 0


if __name__ == "__main__":
    with torch.no_grad():
        sys.exit(main())
