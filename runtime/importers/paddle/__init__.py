"""Models that PaddlePaddle saved, read without it."""
