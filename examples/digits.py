"""Train a small network on scikit-learn's handwritten digits."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import opwright as ow

rng = np.random.default_rng(0)


def layer(inputs: int, outputs: int) -> list[ow.Tensor]:
    weight = rng.normal(0, (2 / inputs) ** 0.5, (inputs, outputs))
    return [
        ow.tensor(a, "float32", requires_grad=True) for a in (weight, np.zeros(outputs))
    ]


def logits(parameters: list[ow.Tensor], images: ow.Tensor) -> ow.Tensor:
    w1, b1, w2, b2 = parameters
    return ow.relu(images @ w1 + b1) @ w2 + b2


def main() -> float:
    images, labels = load_digits(return_X_y=True)
    split = train_test_split(images / 16, labels, test_size=0.25, random_state=0)
    train, held_out = (ow.tensor(part, "float32") for part in split[:2])
    targets = ow.tensor(np.eye(10)[split[2]], "float32")
    parameters = layer(64, 64) + layer(64, 10)
    for _ in range(40):
        for batch in np.array_split(rng.permutation(len(train)), 40):
            scores = ow.log_softmax(logits(parameters, train[batch]))
            loss = -(scores * targets[batch]).sum(1).mean()
            loss.backward()
            with ow.no_grad():
                for parameter in parameters:
                    assert parameter.grad is not None
                    parameter -= 0.2 * parameter.grad
                    parameter.grad = None
    guesses = logits(parameters, held_out).numpy().argmax(1)
    return float(np.mean(guesses == split[3]))


if __name__ == "__main__":
    print(f"held-out accuracy: {main():.1%}")
