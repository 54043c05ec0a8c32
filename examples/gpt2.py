"""Continue a text with DistilGPT2: `python examples/gpt2.py "Once upon a time"`.

It needs `pip install huggingface_hub safetensors tokenizers`, and downloads 350 MB.
"""

import sys
from collections.abc import Iterator

from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import opwright as ow

MODEL = "distilbert/distilgpt2"
LAYERS, HEADS, CONTEXT, END_OF_TEXT = 6, 12, 1024, 50256

Parameters = dict[str, ow.Tensor]


def load(device: str = "cpu") -> Parameters:
    arrays = load_file(hf_hub_download(MODEL, "model.safetensors"))
    return {
        name.removeprefix("transformer."): ow.asarray(array, device=device)
        for name, array in arrays.items()
        if not name.endswith(".attn.bias")  # a stored causal mask
    }


def linear(p: Parameters, name: str, x: ow.Tensor) -> ow.Tensor:
    return x @ p[f"{name}.weight"] + p[f"{name}.bias"]


def norm(p: Parameters, name: str, x: ow.Tensor) -> ow.Tensor:
    return ow.layer_norm(x, p[f"{name}.weight"], p[f"{name}.bias"], begin_norm_axis=2)


def attention(p: Parameters, name: str, x: ow.Tensor) -> ow.Tensor:
    batch, length, width = x.shape
    packed = linear(p, f"{name}.c_attn", x)
    packed = packed.reshape([batch, length, 3, HEADS, width // HEADS])
    query, key, value = packed.transpose([2, 0, 3, 1, 4])
    mixed = ow.scaled_dot_product_attention(query, key, value, is_causal=True)
    return linear(p, f"{name}.c_proj", mixed.transpose([0, 2, 1, 3]).reshape(x.shape))


def logits(p: Parameters, tokens: ow.Tensor) -> ow.Tensor:
    """For tokens `[batch, length]`, the scores of the token that follows each."""
    x = ow.embedding(tokens, p["wte.weight"]) + p["wpe.weight"][: tokens.shape[1]]
    for layer in (f"h.{number}" for number in range(LAYERS)):
        x = x + attention(p, f"{layer}.attn", norm(p, f"{layer}.ln_1", x))
        hidden = linear(p, f"{layer}.mlp.c_fc", norm(p, f"{layer}.ln_2", x))
        x = x + linear(p, f"{layer}.mlp.c_proj", ow.gelu(hidden, approximate=True))
    return norm(p, "ln_f", x) @ p["wte.weight"].T


def generate(p: Parameters, prompt: list[int], count: int, top: int) -> Iterator[int]:
    """Up to `count` more tokens, each drawn from the `top` likeliest."""
    tokens = list(prompt) or [END_OF_TEXT]
    for _ in range(count):
        recent = ow.tensor([tokens[-CONTEXT:]], device=p["wte.weight"].device)
        scores, candidates = ow.topk(logits(p, recent)[0, -1], top)
        tokens.append(int(candidates[ow.multinomial(ow.softmax(scores))]))
        if tokens[-1] == END_OF_TEXT:
            return
        yield tokens[-1]


def main(prompt: str = "Once upon a time", count: int = 30, top: int = 10) -> str:
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokens = tokenizer.encode(prompt).ids
    return str(tokenizer.decode([*tokens, *generate(load(), tokens, count, top)]))


if __name__ == "__main__":
    print(main(" ".join(sys.argv[1:])) if sys.argv[1:] else main())
