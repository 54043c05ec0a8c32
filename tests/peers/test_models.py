"""The examples that run real weights, against PyTorch. The weights are downloaded."""

import runpy
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from libraries import ROOT
from PIL import Image
from safetensors.torch import load_file
from sklearn.datasets import load_sample_image
from torch import nn
from transformers import AutoTokenizer, GPT2LMHeadModel

import opwright as ow

gpt2, resnet = (
    SimpleNamespace(**runpy.run_path(str(ROOT / f"examples/{name}.py")))
    for name in ("gpt2", "resnet")
)
PROMPT = "The capital of France is Paris, and the capital of Italy is"


@pytest.fixture(scope="module")
def language_model():
    model = GPT2LMHeadModel.from_pretrained(gpt2.MODEL).eval().requires_grad_(False)
    return model, AutoTokenizer.from_pretrained(gpt2.MODEL)


def test_gpt2_logits(language_model):
    model, tokenizer = language_model
    tokens = tokenizer(PROMPT).input_ids
    batch = [tokens, tokens[::-1]]
    ours = gpt2.logits(gpt2.load(), ow.tensor(batch)).numpy()
    theirs = model(torch.tensor(batch)).logits.numpy()
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-3)


def test_gpt2_writes_the_same_text(language_model):
    model, tokenizer = language_model
    inputs = tokenizer(PROMPT, return_tensors="pt")
    [tokens] = model.generate(**inputs, max_new_tokens=6, do_sample=False)
    assert gpt2.main(PROMPT, count=6, top=1) == tokenizer.decode(tokens) != PROMPT


class Block(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm2d(outputs), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if inputs != outputs:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(outputs))

    def forward(self, x):
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
        return (y + self.downsample(x)).relu()


def torch_resnet():
    net = nn.Sequential()
    net.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False)
    net.bn1, net.relu, net.pool = nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    for number, width in enumerate([64, 128, 256, 512], 1):
        layer = nn.Sequential(Block(max(width // 2, 64), width), Block(width, width))
        net.add_module(f"layer{number}", layer)
    net.mean, net.flat = nn.AdaptiveAvgPool2d(1), nn.Flatten()
    net.fc = nn.Linear(512, 1000)
    net.load_state_dict(load_file(hf_hub_download(resnet.MODEL, "model.safetensors")))
    return net.eval().requires_grad_(False)


def test_resnet_logits():
    pictures = map(load_sample_image, ["china.jpg", "flower.jpg"])
    images = ow.concat([resnet.prepared(Image.fromarray(each)) for each in pictures])
    ours = resnet.logits(resnet.load(), images).numpy()
    theirs = torch_resnet()(torch.tensor(images.numpy())).numpy()
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-3)


def test_resnet_names_what_it_sees(tmp_path):
    Image.fromarray(load_sample_image("flower.jpg")).save(tmp_path / "flower.png")
    assert "daisy" in resnet.main(str(tmp_path / "flower.png"))
    assert {"palace", "monastery", "stupa, tope"} & set(resnet.main())
