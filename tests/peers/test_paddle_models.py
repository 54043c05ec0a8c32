"""Models that Paddle saves now, against Paddle's own results."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from importers.paddle_models import recorded

import opwright as ow

SAVE = Path(recorded.__file__).with_name("save.py")
CONVOLUTIONAL = ["lenet", "resnet18", "mobilenet_v2"]
NETWORKS = [f"{name}.json" for name in (*CONVOLUTIONAL, "encoder")]
NETWORKS += [f"old_{name}.pdmodel" for name in CONVOLUTIONAL]


def save(group, folder, *names, **environment):
    """In a process of its own, as Paddle does not share one with other frameworks."""
    command = [sys.executable, SAVE, group, folder, *names]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.fixture(scope="module")
def networks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("networks")
    save("networks", folder)
    # Paddle 3 can no longer write a `matmul`, and so the encoder, in the old format.
    save("networks", folder, *CONVOLUTIONAL, FLAGS_enable_pir_api="0")
    return folder


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_matches_paddle_at_each_batch_size(networks, name):
    program = ow.load(networks / name)
    assert program.inputs[0].meta.symbolic
    recorded.assert_matches(program, networks / name)


@pytest.fixture(scope="module")
def doubles(tmp_path_factory):
    """In float32, rounding moves the odd activation across a kink of `relu`."""
    folder = tmp_path_factory.mktemp("doubles")
    save("doubles", folder)
    return folder


@pytest.mark.parametrize("name", NETWORKS[:4])
def test_its_gradient_matches_paddles(doubles, name):
    gradient = recorded.gradient(ow.load(doubles / name))
    for [x], _, expected in recorded.runs(doubles / name):
        recorded.assert_close(gradient(x), expected)


@pytest.mark.parametrize("name", NETWORKS[:4])
def test_it_compiles(networks, name):
    recorded.assert_matches(ow.jit(ow.load(networks / name)), networks / name)


def test_ops_of_every_family_match_paddle(tmp_path, subtests):
    save("ops", tmp_path)
    models = sorted(tmp_path.glob("*.json"))
    assert len(models) > 15
    for model in models:
        with subtests.test(model.stem):
            recorded.assert_matches(ow.load(model), model)


def test_a_size_that_paddle_rounds_down_is_refused(tmp_path):
    save("ops", tmp_path, "nearest_of_any_size")
    program = ow.load(tmp_path / "nearest_of_any_size.json")
    with pytest.raises(ow.ShapeError, match="1.15"):
        program(ow.zeros([1, 1, 2, 100]))


def test_a_gradient_stops_where_the_model_stops_it(tmp_path):
    save("ops", tmp_path, "stopped")
    gradient = recorded.gradient(ow.load(tmp_path / "stopped.json"))
    for [x], _, expected in recorded.runs(tmp_path / "stopped.json"):
        recorded.assert_close(gradient(x), expected)
