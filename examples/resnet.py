"""Classify a picture with ResNet-18: `python examples/resnet.py [PATH]`.

It needs `pip install huggingface_hub pillow safetensors scikit-learn`, and downloads
47 MB.
"""

import json
import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from safetensors.numpy import load_file
from sklearn.datasets import load_sample_image

import opwright as ow

MODEL = "timm/resnet18.a1_in1k"
CLASSES = "microsoft/resnet-50"  # its configuration names the classes of ImageNet
MEAN, DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]

Parameters = dict[str, ow.Tensor]


def load(device: str = "cpu") -> Parameters:
    arrays = load_file(hf_hub_download(MODEL, "model.safetensors"))
    return {
        name: ow.asarray(array, device=device)
        for name, array in arrays.items()
        if not name.endswith("num_batches_tracked")
    }


def conv(p: Parameters, name: str, x: ow.Tensor, stride: int = 1) -> ow.Tensor:
    weight = p[f"{name}.weight"]
    return ow.conv2d(x, weight, [stride] * 2, [weight.shape[-1] // 2] * 2)


def norm(p: Parameters, name: str, x: ow.Tensor) -> ow.Tensor:
    parts = "running_mean", "running_var", "weight", "bias"
    mean, variance, scale, bias = (p[f"{name}.{part}"] for part in parts)
    return ow.batch_norm(x, mean, variance, scale, bias, is_test=True)[0]


def block(p: Parameters, name: str, x: ow.Tensor, stride: int = 1) -> ow.Tensor:
    y = ow.relu(norm(p, f"{name}.bn1", conv(p, f"{name}.conv1", x, stride)))
    y = norm(p, f"{name}.bn2", conv(p, f"{name}.conv2", y))
    if stride > 1:
        x = norm(p, f"{name}.downsample.1", conv(p, f"{name}.downsample.0", x, stride))
    return ow.relu(x + y)


def logits(p: Parameters, images: ow.Tensor) -> ow.Tensor:
    """For images `[batch, 3, height, width]`, the score of each class."""
    x = ow.relu(norm(p, "bn1", conv(p, "conv1", images, stride=2)))
    x = ow.pool2d(x, [3, 3], strides=[2, 2], paddings=[1, 1], pooling_type="max")
    for layer, stride in ("layer1", 1), ("layer2", 2), ("layer3", 2), ("layer4", 2):
        x = block(p, f"{layer}.1", block(p, f"{layer}.0", x, stride))
    return x.mean([2, 3]) @ p["fc.weight"].T + p["fc.bias"]


def prepared(picture: Image.Image) -> ow.Tensor:
    """The middle of a picture, as a batch of one."""
    upright = ImageOps.exif_transpose(picture).convert("RGB")
    pixels = ow.tensor(np.asarray(ImageOps.fit(upright, (224, 224)))) / 255
    return ((pixels - MEAN) / DEVIATION).transpose([2, 0, 1])[None]


def main(path: str | None = None) -> dict[str, float]:
    """The five likeliest classes, with their probabilities."""
    with (
        Image.open(path) if path else Image.fromarray(load_sample_image("china.jpg"))
    ) as picture:
        images = prepared(picture)
    chances, classes = ow.topk(ow.softmax(logits(load(), images))[0], 5)
    config = json.loads(Path(hf_hub_download(CLASSES, "config.json")).read_text())
    names = [config["id2label"][str(number)] for number in classes.tolist()]
    return dict(zip(names, chances.tolist(), strict=True))


if __name__ == "__main__":
    for name, chance in main(*sys.argv[1:2]).items():
        print(f"{chance:6.1%}  {name}")
