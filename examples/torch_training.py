"""Train a PyTorch model that contains ops from acme/ops.yaml. Install acme first."""

import torch
from acme.torch import haar, roughness


class Classifier(torch.nn.Module):
    """Learns filters, and judges a signal by how rough their two bands are."""

    def __init__(self) -> None:
        super().__init__()
        self.filters = torch.nn.Conv1d(1, 4, 5)
        self.head = torch.nn.Linear(8, 3)

    def forward(self, signals: torch.Tensor) -> torch.Tensor:
        bands = torch.cat(haar(self.filters(signals[:, None])), 1)
        return self.head(roughness(bands).log())


def tones(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Noisy tones of three pitches, and which each one is."""
    labels = torch.randint(3, (count,))
    phases = torch.rand(count, 1) * 6.3 + (labels[:, None] + 1) * 0.6 * torch.arange(68)
    return phases.sin() + 0.3 * torch.randn(count, 68), labels


def main() -> float:
    torch.manual_seed(0)
    model = Classifier()
    optimiser = torch.optim.Adam(model.parameters(), lr=0.03)
    for _ in range(100):
        signals, labels = tones(64)
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model(signals), labels).backward()
        optimiser.step()
    signals, labels = tones(1000)
    return (model(signals).argmax(1) == labels).float().mean().item()


if __name__ == "__main__":
    print(f"accuracy: {main():.1%}")
