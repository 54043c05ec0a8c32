"""A compiled function follows the Python values that it reads."""

import collections
import dataclasses
import types

import numpy as np
import pytest

import opwright as ow

x = ow.tensor([1.0, 2.0])
RATE = 1.0


def follows(f, *changes):
    compiled, before = ow.jit(f), None
    for change in (lambda: None, *changes):
        change()
        wanted = f(x).tolist()
        assert wanted != before
        assert compiled(x).tolist() == compiled(x).tolist() == wanted
        before = wanted


def test_variables(monkeypatch):
    scale, bias, act = 1.0, None, ow.relu

    def rebind(*values):
        nonlocal scale, bias, act
        scale, bias, act = values

    follows(
        lambda x: act(x if bias is None else x + bias) * scale * RATE,
        lambda: rebind(2.0, None, ow.relu),
        lambda: rebind(2.0, x, ow.relu),
        lambda: rebind(2.0, x, ow.neg),
        lambda: monkeypatch.setitem(globals(), "RATE", 3.0),
    )


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: ow.grad(lambda x: f(x).sum())])
def test_attributes(wrap):
    class Model:
        weight = ow.tensor(3.0)

        def __init__(self):
            self.training, self.config = True, types.SimpleNamespace(keep=0.5)

        @property
        def keep(self):
            return self.config.keep if self.training else 1

        def __call__(self, x):
            return x * self.weight * self.keep

    model = Model()
    follows(
        wrap(model),
        lambda: setattr(model.config, "keep", 0.25),
        lambda: setattr(model, "training", False),
        lambda: setattr(model, "weight", ow.tensor(5.0)),
    )


def test_inherited_slots_special_methods_and_getattr():
    class Base:
        __slots__ = ("by",)

    class Options(Base):
        __slots__ = ()

    class Layers(list):
        def __float__(self):
            return self.scale

    options, layers, named = Options(), Layers(), types.SimpleNamespace(shift=0)
    options.by, layers.scale, field = 1, 1.0, "shift"
    inner = ow.jit(lambda x: x * options.by)
    follows(
        lambda x: inner(x) * float(layers) + getattr(named, field),
        lambda: setattr(options, "by", 2),
        lambda: setattr(layers, "scale", 3.0),
        lambda: setattr(named, "shift", 1),
    )


def test_containers_and_arrays():
    layers, options, recent = [ow.neg], {"by": 2}, collections.deque([x], 1)
    array, swapped = np.ones(2), np.ones(2, np.dtype(float).newbyteorder())

    def f(x):
        for layer in layers:
            x = layer(x)
        return x * options["by"] + recent[0] + array * 2 + swapped

    follows(
        f,
        lambda: layers.append(ow.square),
        lambda: options.update(by=3),
        lambda: recent.append(x * 7),
        lambda: array.fill(2),
        lambda: swapped.fill(2),
    )


def test_the_gradient_of_a_closed_over_tensor():
    w = ow.tensor([1.0, 1.0], requires_grad=True)
    (w * x).sum().backward()
    follows(lambda x: x * w.grad, lambda: (w * x).sum().backward())


def test_other_changes_do_not_capture_again():
    model, captures = types.SimpleNamespace(rate=0.5, steps=0, table=np.ones(2)), []
    f = ow.jit(lambda x: captures.append(x.shape) or x * model.rate * model.table)
    for _ in range(3):
        model.steps += 1
        model.rate = float("0.5")
        model.table += 1
        assert f(x).tolist() == (x * 0.5 * model.table).tolist()
        f(x[:1])
    assert captures == [(2,), (1,)]


def test_dicts_keep_their_order():
    def join(d):
        return {"z": ow.concat(list(d.values())), "a": x}

    f, by_name = ow.jit(join), ow.jit(lambda **d: join(d))
    for d in [{"b": x, "a": -x}, {"a": -x, "b": x}] * 2:
        for result in f(d), by_name(**d):
            assert list(result) == ["z", "a"]
            assert result["z"].tolist() == join(d)["z"].tolist()


def test_equal_numbers_inside_static_arguments_differ():
    config = dataclasses.make_dataclass("Config", ["by"], frozen=True)
    by_field = ow.jit(lambda x, config: x * config.by)
    by_key = ow.jit(lambda d: [value * key for key, value in d.items()][0])
    one = ow.tensor(1)
    for by in 1, 1.0, 0.0, -0.0:
        assert repr(by_field(one, config(by))) == repr(one * by)
        assert repr(by_key({by: one})) == repr(one * by)


@pytest.mark.parametrize(
    "change", [lambda d: d.update(w=d["w"] + 1), lambda d: d["log"].append(1)]
)
def test_a_change_to_a_container_is_not_lost_in_silence(change):
    with pytest.raises(ow.TraceError, match="changes a list or dict"):
        ow.jit(change)({"w": x, "log": []})


def test_what_a_capture_would_lose_is_refused():
    w = ow.tensor([1.0, 1.0], requires_grad=True)
    (w * x).sum().backward()
    with pytest.raises(ow.TraceError, match="grad of an argument"):
        ow.jit(lambda w: w if w.grad is None else w - w.grad)(w)
    with pytest.raises(ow.TraceError, match="cannot seed"):
        ow.jit(lambda x: ow.seed(3) or x + ow.uniform([2]))(x)


@pytest.mark.parametrize("count", [2, 12])
@pytest.mark.parametrize("make", [ow.tensor, np.array])
def test_an_argument_that_is_passed_twice_is_one_object(count, make):
    compiled = ow.jit(lambda xs: xs[0] + (xs[-1] * 10 if xs[0] is xs[-1] else xs[-1]))
    apart = [make([float(at + 1)]) for at in range(count)]
    for _ in range(3):
        assert compiled(apart).item() == 1 + count
        assert compiled([*apart[:-1], apart[0]]).item() == 11


def test_requires_grad_reads_as_it_does_eagerly():
    w = ow.tensor(1.0)

    def flip():
        w.requires_grad = not w.requires_grad

    follows(lambda x: x * (2 if w.requires_grad else 3), flip, flip)
    compiled = ow.jit(lambda w: w * (2 if (w + 1).requires_grad else 3))
    for wanted in 3, 2, 3, 2:
        assert compiled(w).item() == wanted
        flip()
    with pytest.raises(ow.TraceError, match="depends on the call"):
        compiled.explain(w)


def test_enable_grad_inside_undoes_no_grad_outside():
    @ow.jit
    def both(w):
        with ow.enable_grad():
            square = w * w
        return square, w * 2

    w = ow.tensor(3.0, requires_grad=True)
    with ow.no_grad():
        for _ in range(3):
            both(w.detach())
        square, double = both(w)
    square.backward()
    assert w.grad.item() == 6 and not double.requires_grad
    assert ow.grad(ow.no_grad()(lambda w: both(w)[0]))(3.0).item() == 6


def test_the_latest_call_is_no_shortcut_for_one_that_differs_a_little():
    def f(tree, number):
        [(name, x)] = tree.items()
        return ow.copysign(x[0] + len(name), number) + isinstance(x, tuple)

    compiled, x = ow.jit(f), np.arange(4.0).reshape(2, 2)
    trees = [{"a": [x]}, {"ab": [x]}, {"a": (x,)}, {"a": [x.T]}, {"a": [x[:1]]}]
    trees += [
        {"a": [ow.tensor(x)]},
        {"a": [ow.tensor(x).T]},
        {"a": [x.astype("float32")]},
    ]
    for tree in trees * 2:
        for number in 0.0, -0.0, -0.0, 0.0:
            assert compiled(tree, number).tolist() == f(tree, number).tolist()
