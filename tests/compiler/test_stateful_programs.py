"""Programs as users write them, compiled and not, while their state changes."""

import collections
import contextlib
import dataclasses
import functools
import logging
import random
import sys
import threading
import types

import numpy as np
import pytest

import opwright as ow

x = ow.tensor([1.0, 2.0], "float64")


class Box:
    def __init__(self, **attributes):
        for name, value in attributes.items():
            setattr(self, name, value)


class Scaling:
    def __init__(self, by):
        self.by = by

    def __call__(self, x):
        return x * self.by


class Shifted(Scaling):
    def __call__(self, x):
        return super().__call__(x) + super().__getattribute__("by")


class Table(dict):
    def doubled(self, key):
        return super().get(key) * 2


class Timer:
    def __init__(self):
        self.t = 0


@dataclasses.dataclass
class Point:
    a: float
    b: object = None


@contextlib.contextmanager
def entered(value):
    yield value[0]


def decorated(f):
    @functools.wraps(f)
    def wrapper(*args, **kwargs):
        return f(*args, **kwargs)

    return wrapper


@decorated
def total(first, *rest, last=(0,), **more):
    return first[0] + sum(each[0] for each in (*rest, last, *more.values()))


def flowing(arrays):
    for each in arrays:
        yield each[0]
    yield from arrays[0]


def summing():
    factor = 1

    class Summed:
        def sum(self, **_):
            return factor

    def change():
        nonlocal factor
        factor += 1

    return Summed(), change


def state():
    return Box(
        t=1,
        v=[1.0],
        a=np.ones(2),
        big=np.ones(20_000),
        d={"t": 1, "on": True},
        rows=[[1.0, 2.0], [3.0, 4.0]],
        arrays=[np.ones(2), np.ones(3)],
        points=[np.ones(2), np.ones(2)],
        pairs=[(Scaling(1), Scaling(2))],
        named={"p": [1.0, np.ones(2)]},
        point=Point(1.0, np.ones(2)),
        shifted=Shifted(1),
        compiled=ow.jit(Scaling(1)),
        slotted=type("Slotted", (), {"__slots__": ["by"]})(),
        table=Table(t=1),
        user=collections.UserDict(t=1),
        many=[*[None] * 20_000, Box(t=1)],
        summed=summing(),
        rng=np.random.default_rng(0),
        random=random.Random(0),
        log=[],
        recent=collections.deque(maxlen=3),
        metrics=collections.defaultdict(list),
        cached=functools.lru_cache(lambda n: np.arange(n)),
        size=0,
        kind=type("Counted", (), {"t": 1}),
        steps=iter(range(9)),
        optimiser=Box(t=lambda x: x * 2),
    )


def build(body):
    scope = globals() | {"s": state(), "logging": logging}
    exec("def f(x):\n " + body.replace("\n", "\n "), scope)
    return scope


# The body of a function, and what changes between its calls.
CHANGED_OUTSIDE = {
    "for a, b in s.rows: x = x * a + b\nreturn x": "s.rows[0][0] += 1",
    "for a, *b in s.rows: x = x * a\nreturn x": "s.rows[0][0] += 1",
    "for a, b in s.points: x = x * a + b\nreturn x": "s.points[0][0] += 1",
    "for f, g in s.pairs: x = g(f(x))\nreturn x": "s.pairs[0][1].by += 1",
    "return sum([f(x) for f, _ in s.pairs])": "s.pairs[0][0].by += 1",
    "for _, (a, b) in s.named.items(): x = x * a\nreturn x": "s.named['p'][0] += 1",
    "(a, b), _ = s.points\nreturn x * a": "s.points[0][0] += 1",
    "b = Box(); b.p, b.q = s.arrays\nreturn x * [b][0].p.sum()": "s.arrays[0] += 1",
    "b = Box()\nfor b.p in s.arrays: pass\nreturn x * max([b]).p[0]": "s.arrays[1] += 1",
    "return x * max(s.arrays, key=lambda a: a.size).sum()": "s.arrays[1] += 1",
    "return x * sorted(s.arrays, key=lambda a: a.size)[0][0]": "s.arrays[0] += 1",
    "return x * max(s.rows, key=lambda r: len(r))[0]": "s.rows[0][0] += 1",
    "return x * sum(map(lambda a: a[0], s.arrays))": "s.arrays[0] += 1",
    "return functools.reduce(lambda x, a: x * a.max(), s.arrays, x)": "s.arrays[0] += 1",
    "return x * sum(flowing(s.arrays))": "s.arrays[0][1] += 1",
    "return x * {k: v for k, v in s.d.items()}['t']": "s.d['t'] += 1",
    "return x * total(s.v, s.a, last=s.rows[0], z=s.arrays[0])": "s.arrays[0] += 1",
    "return x * total(*s.rows, **s.named)": "s.rows[1][0] += 1",
    "return x * (a := s.a)[0] + a": "s.a += 1",
    "return x * (1 < s.a[0] < 4)": "s.a += 1",
    "return x * (s.v or s.a)[0]": "s.v[0] += 1",
    "return x * (s.a if s.d['on'] else s.v)[0]": "s.a += 1",
    "return x * float(f'{s.a[0]:.1f}') * len(f'{s.point}')": "s.point.a *= 10",
    "return x * len('%(t)s' % s.d)": "s.d['t'] *= 10",
    "try: return x * s.d['new']\nexcept KeyError: return x": "s.d['new'] = 2",
    "try: return x * s.v[2]\nexcept IndexError: return x": "s.v.append(2)",
    "try: return x * s.new\nexcept AttributeError: return x": "s.new = 2",
    "with entered(s.a) as by: return x * by": "s.a += 1",
    "match s.point:\n case Point(a, b): return x * a * b[0]": "s.point.b += 1",
    "match s.d:\n case {'t': t}: return x * t": "s.d['t'] += 1",
    "match s.rows:\n case [[a, _], *_]: return x * a": "s.rows[0][0] += 1",
    "return s.shifted(x)": "s.shifted.by += 1",
    "return x * s.table.doubled('t')": "s.table['t'] += 1",
    "return x * dataclasses.astuple(s.point)[0]": "s.point.a += 1",
    "return x * np.sum(s.summed[0])": "s.summed[1]()",
    "return x * s.a / np.linalg.norm(s.a)": "s.a[0] += 1",
    "return x * s.many[-1].t": "s.many[-1].t += 1",
    "return ow.jit(lambda y: y * s.a[0])(x)": "s.a += 1",
    "return ow.grad(lambda y: (y * y * s.t).sum())(x)": "s.t += 1",
    "return ow.vmap(s.shifted)(x)": "s.shifted.by += 1",
    "return s.compiled(x)": "s.compiled.__wrapped__.by += 1",
    "return x * s.rows[1:][0][0]": "s.rows[1][0] += 1",
    "return x * isinstance(s.t, float)": "s.t = 1.0",
    "return x * getattr(s.slotted, 'by', 1)": "s.slotted.by = 2",
    "pairs = zip(s.v, s.a)\nfor a, b in pairs: x = x * a * b\nreturn x": "s.a += 1",
    "for _ in range(200_000): pass\nreturn x * s.t": "s.t += 1",
}
CHANGED_INSIDE = [
    "Timer(); s.t += 1; return x * s.t",
    "s.t = s.t + 1; s.last = x * s.t; return s.last",
    "s.d['t'] += 1; s.last = x * s.d['t']; return s.last",
    "s.user['t'] += 1; return x * s.user['t']",
    "s.table['t'] += 1; return x * s.table.doubled('t')",
    "s.big *= 2; return x * s.big[0]",
    "np.add(s.big, 1, out=s.big); return x * s.big[:2]",
    "s.many[-1].t += 1; return x * s.many[-1].t",
    "s.point.a += 1; return x * dataclasses.astuple(s.point)[0]",
    "s.kind.t += 1; return x * s.kind().t",
    "s.rows.reverse(); return x * s.rows[0][0]",
    "global n; n = globals().get('n', 0) + 1; return x * n",
    "s.named['p'][1] *= 2; return x * s.named['p'][1]",
    "return x * next(max([s]).steps)",
    "return x * s.rng.random(2)",
    "return x * s.random.gauss(0, 1)",
    "return x * np.random.rand(2)",
    "return x * random.random()",
]
# The same as the first, for functions that need no further capture.
STEADY = {
    "s.t += 1; s.d['t'] += 1; return x * s.d['on']": "s.t += 1; s.d['t'] += 1",
    "s.log.append(y := x * 2); s.recent.append(y); return y": "s.log.clear()",
    "s.t += 1; return s.optimiser.t(x)": "",
    "s.d['y'] = x * 2; return s.d['y'] + 1": "",
    "for k in s.named: s.named[k].append(1)\nreturn x * 2": "",
    "return x * globals()['s'].t": "s.size += 1; other = s.size",
    "for _, a in enumerate(s.a): s.t += 1; x = x * a\nreturn x": "",
    "s.metrics['loss'].append(1); return x * 2": "",
    "s.last = x * 2; return s.last + 1": "s.last = None",
    "s.size = len(x); return x / s.size": "s.size += 1",
    "logging.getLogger('a').info('%s', x.shape); print(end=''); return x * 2": "",
    "return x * s.cached(len(x))": "",
    "return x * np.random.default_rng(0).random(2)": "np.random.rand()",
    "for a, b in zip(s.points, s.points): x = x * a + b\nreturn x": "s.points[0] += 1",
    "return sum([(x + 1).multiply(a) for a in s.points])": "s.points[0] += 1",
    "if s.size < 2: s.size, s.ramp = 2, ow.arange(0, 2, 1)\nreturn x * s.ramp": "",
}


def results(body, change, wrap, calls=5):
    scope = build(body)
    random.seed(0), np.random.seed(0)
    f, found = wrap(scope["f"]), []
    for _ in range(calls):
        found.append(f(x).tolist())
        exec(change, scope)
    return found


@pytest.mark.parametrize("body", CHANGED_OUTSIDE)
def test_what_changes_between_calls(body):
    wanted = results(body, change := CHANGED_OUTSIDE[body], lambda f: f)
    assert np.allclose(results(body, change, ow.jit), wanted) and wanted[0] != wanted[2]


@pytest.mark.parametrize("body", CHANGED_INSIDE)
def test_what_the_function_changes_and_uses(body):
    with pytest.warns(RuntimeWarning, match="f now runs op by op, as it"):
        assert results(body, "", ow.jit) == results(body, "", lambda f: f)


@pytest.mark.parametrize("body", STEADY)
def test_what_needs_no_further_capture(body):
    runs = []

    def counted(f):
        return ow.jit(lambda x: (runs.append(1), f(x))[1])

    assert results(body, STEADY[body], counted) == results(
        body, STEADY[body], lambda f: f
    )
    assert len(runs) <= 2


@pytest.mark.parametrize("name", ["turtle", "app.generated.ops"])
def test_a_module_with_a_name_like_a_librarys(name, monkeypatch):
    module = types.ModuleType(name)
    module.__file__ = __file__
    monkeypatch.setitem(sys.modules, name, module)
    exec("def f(x): return x * by", vars(module))
    compiled = ow.jit(module.f)
    for module.by in 1, 2:
        assert compiled(x).tolist() == module.f(x).tolist()
    assert ow.infer(module.f, x).shape == (2,)


def test_a_cache_of_trained_weights_is_not_made_a_constant():
    layer = Box(w=ow.tensor([1.0, 2.0], requires_grad=True), doubled=None)

    @ow.jit
    def forward(x):
        if layer.doubled is None:
            layer.doubled = layer.w * 2
        return x * layer.doubled

    assert forward(x).tolist() == [2, 8]
    with pytest.raises(ow.TraceError, match="escaped"):
        forward(x)


def test_a_cached_table_grows():
    model = Box(size=0, rate=ow.tensor(2.0))

    def f(x):
        if model.size < len(x):
            model.size, model.ramp = len(x), ow.arange(1, 1 + len(x), 1) * model.rate
        return x * model.ramp[: len(x)]

    compiled = ow.jit(f)
    for size in 1, 1, 2, 1, 2, 2:
        assert compiled(x[:size]).tolist() == [2, 8][:size]
    assert "next call" not in compiled.explain() and f(x).tolist() == [2, 8]


def test_results_of_earlier_calls_are_not_dropped_in_silence():
    keys = []
    compiled = ow.jit(lambda x: (keys.append(x * 2), ow.concat(keys))[1])
    assert compiled(x).tolist() == [2, 4]
    with pytest.raises(ow.TraceError, match="escaped from a capture"):
        compiled(x)


def test_a_newer_python_is_not_traced(monkeypatch):
    monkeypatch.setattr("opwright.runtime.compiler.state.tracer.NEWEST_PYTHON", (3, 0))
    model = Scaling(1)
    compiled = ow.jit(lambda x: model(x) * (sys.gettrace() is None))
    for model.by in 1, 2:
        assert compiled(x).tolist() == model(x).tolist()


def test_another_thread_runs_the_same_code_during_the_capture():
    def f(x, options, is_first):
        if is_first:
            started.release(), ended.acquire(timeout=30)
        return x * options["by"]

    def other():
        started.acquire(timeout=30)
        f(x, {"by": 1}, False)
        ow.jit(lambda x: x + 1)(x)
        ended.release()

    options, started, ended = {"by": 2}, threading.Lock(), threading.Lock()
    started.acquire(), ended.acquire()
    (thread := threading.Thread(target=other)).start()
    compiled = ow.jit(lambda x: f(x, options, True))
    assert compiled(x).tolist() == [2, 4]
    thread.join()
    options["by"] = 3
    ended.release()
    assert compiled(x).tolist() == [3, 6]
