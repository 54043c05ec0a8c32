"""Wherever a compiled function reads Python state, it gives what the function gives."""

import argparse
import array
import collections
import contextlib
import contextvars
import copy
import cProfile
import dataclasses
import enum
import functools
import io
import itertools
import logging
import operator
import os
import random
import sys
import threading
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opwright as ow
from opwright.runtime.compiler.state import watch

x = ow.tensor([1.0, 2.0], "float64")
LONG = 300


class Plain:
    def __init__(self, **attributes):
        vars(self).update(attributes)


@dataclasses.dataclass(slots=True)
class Slotted:
    v: object


class Described:
    class Field:
        def __get__(self, instance, owner):
            return instance._hidden

        def __set__(self, instance, value):
            instance._hidden = value

    v = Field()

    def __init__(self, v):
        self.v = v


class Forwarding:
    def __init__(self, v):
        self.table = {"v": v}

    def __getattr__(self, name):
        if name not in self.table:
            raise AttributeError(name)
        return self.table[name]


class Indexed:
    def __init__(self, v):
        self.inner = v

    def __getitem__(self, at):
        return self.inner


class Tagged(np.ndarray):
    pass


def local(v):
    (made := threading.local()).v = v
    return made


def variable(v):
    (made := contextvars.ContextVar("v")).set(v)
    return made


def closure(v):
    def access(*new):
        nonlocal v
        [v] = new or [v]
        return v

    return access


def objects(v):
    (made := np.empty(2, object))[1] = v
    return made


def weak(v):
    return [target := Plain(v=v), weakref.ref(target)]


def dispatching(access):
    made = functools.singledispatch(same)
    made.register(int, lambda _: access())
    return [access, made]


def cached(v):
    return functools.cache(lambda: {"v": v})


ATTRIBUTE = [
    *("@.v", "getattr(@, 'v')", "getattr(@, 'V'.lower())", "getattr(@, f'{NAME}')"),
    *("operator.attrgetter('v')(@)", "(lambda h: h.v)(@)", "[@][0].v", "same(@).v"),
]
OWN = [*ATTRIBUTE, "vars(@)['v']", "@.__dict__['V'.lower()]", "copy.copy(@).v"]
MAPPING = [
    *("@['v']", "@.get(NAME)", "@['V'.lower()]", "dict(@)['v']", "{**@}['v']"),
    *("[v for k, v in @.items() if k == 'v'][0]", "(lambda v, **_: v)(**@)"),
]
SEQUENCE = [
    *("@[-1]", "@[len(@) - 1]", "list(@)[-1]", "[v for v in @][-1]", "[*@][-1]"),
    *("[v for _, v in enumerate(@)][-1]", "next(reversed(@))", "same(@)[-1]"),
]
WORDS = "dict.fromkeys(map(str, range(LONG)), 0)"
# How to make a holder of `v`, to store `v` in `h`, and to read it from `@`.
HOLDERS = [
    ("Plain(v=v)", "h.v = v", OWN),
    ("Plain(v=v)", "h.__dict__ = {'v': v}", ATTRIBUTE),
    ("types.SimpleNamespace(v=v)", "h.v = v", OWN),
    ("argparse.Namespace(v=v)", "h.v = v", OWN),
    ("Slotted(v)", "h.v = v", [*ATTRIBUTE, "dataclasses.replace(@).v"]),
    ("Described(v)", "h.v = v", ATTRIBUTE),
    ("Forwarding(v)", "h.table['v'] = v", ATTRIBUTE),
    ("Indexed(v)", "h.inner = v", ["@[0]", "next(iter(@))"]),
    ("type('C', (), {'v': v})", "h.v = v", ATTRIBUTE),
    ("type('C', (), {'v': staticmethod(v)})()", "h.v = v", ATTRIBUTE),
    (
        "type('D', (type('C', (), {'v': staticmethod(v)}),), {})()",
        "type(h).v = staticmethod(v)",
        ATTRIBUTE,
    ),
    ("(m := types.ModuleType('m'), setattr(m, 'v', v))[0]", "h.v = v", ATTRIBUTE),
    ("local(v)", "h.v = v", ATTRIBUTE),
    ("variable(v)", "h.set(v)", ["@.get()"]),
    ("closure(v)", "h(v)", ["@()"]),
    ("lambda v=v: v", "h.__defaults__ = (v,)", ["@()"]),
    ("functools.partial(same, v=v)", "h.keywords['v'] = v", ["@()"]),
    ("cached(v)", "h()['v'] = v", ["@()['v']"]),
    ("dispatching(closure(v))", "h[0](v)", ["@[1](0)"]),
    ("weak(v)", "h[0].v = v", ["@[1]().v"]),
    ("enum.Enum('E', {'A': Plain(v=v)})", "h.A.value.v = v", ["@['A'].value.v"]),
    ("objects(v)", "h[1] = v", ["@[1]", "@.tolist()[1]"]),
    ("{'v': v}", "h['v'] = v", MAPPING),
    (f"{WORDS} | {{'v': v}}", "h['v'] = v", MAPPING),
    ("collections.OrderedDict(v=v)", "h['v'] = v", MAPPING),
    ("collections.defaultdict(int, v=v)", "h['v'] = v", MAPPING),
    ("collections.UserDict(v=v)", "h['v'] = v", MAPPING),
    ("collections.ChainMap({}, {'v': v})", "h['v'] = v", MAPPING),
    ("[d := {'v': v}, types.MappingProxyType(d)]", "h[0]['v'] = v", ["@[1]['v']"]),
    ("[d := {'v': v}, d.values()]", "h[0]['v'] = v", ["[*@[1]][0]"]),
    ("[d := {'v': v}, d.get]", "h[0]['v'] = v", ["@[1]('v')"]),
    ("[0, v]", "h[-1] = v", [*SEQUENCE, "@[1:][0]"]),
    ("[0] * LONG + [v]", "h.append(v)", SEQUENCE),
    ("[0] * LONG + [v]", "h[-1] = v", SEQUENCE),
    ("collections.deque([v], 2)", "h.append(v)", SEQUENCE),
    ("([v],)", "h[0][0] = v", ["@[0][0]", "sum(@, [])[0]"]),
    ("collections.namedtuple('P', 'v')([v])", "h.v[0] = v", ["@.v[0]", "@[0][0]"]),
]
ARRAY = [
    *("@[-1]", "@.sum()", "np.max(@)", "(@ * 2)[-1]", "@[1:][-1]", "@[[-1]][0]"),
    *("ow.sum(@)", "ow.sum(@[-2:])", "ow.sum(@) + @.max()", "ow.tensor(@).sum()"),
    *("ow.sum(@) + ow.tensor(@).sum()", "np.stack([@, @]).sum()", "ow.sum(@.T)"),
    *("ow.concat([@, @]).sum()", "sum(a.sum() for a in [@])", "ow.sum(same(@))"),
]
TENSOR = ["@.sum()", "@[-1]", "@.numpy()[-1]", "@.tolist()[-1]", "ow.tensor(@)[-1]"]
# The same for what holds a number.
LEAVES = [
    ("v", None, ["@"]),
    ("np.array([0.0, 0, v])", "h[-1] = v", ARRAY),
    ("np.full(5000, v, float)[::2]", "h.base[-2] = v", ARRAY),
    ("np.full(3, v, '>f8')", "h[-1] = v", ARRAY),
    ("np.full(3, v, float).view(Tagged)", "h[-1] = v", ["float(@[-1])"]),
    (
        "np.ma.array(range(99), mask=np.arange(99) > v)",
        "h.mask[:] = np.arange(99) > v",
        ["@.max()"],
    ),
    ("np.full(2, v, [('a', 'f8')])", "h['a'] = v", ["@['a'][0]", "@[1]['a']"]),
    ("bytearray([v])", "h[0] = v", ["@[0]", "np.frombuffer(@, 'u1')[0]"]),
    ("array.array('d', [v])", "h[0] = v", ["@[0]", "sum(@)"]),
    ("{*range(-LONG, 0), v}", "h.remove(max(h)); h.add(v)", ["max(@)"]),
    ("ow.tensor([0.0, v])", "h[-1] = v", TENSOR),
]


def same(v):
    return v


@contextlib.contextmanager
def debugger():
    before, events = sys.gettrace(), []
    sys.settrace(hook := lambda frame, *_: events.append(frame.f_code.co_name))
    try:
        yield events
        assert sys.gettrace() is hook
    finally:
        sys.settrace(before)


MODULES = argparse, array, collections, copy, enum, operator  # that the texts use
SCOPE = {name: value for name, value in globals().items() if name[0] not in "_@"}


def differ(rng, holders, leaf):
    """Nest these, read the innermost in some way, and change each level in turn."""
    scope = SCOPE | {"NAME": "v", "log": (log := io.StringIO())}
    numbers = itertools.count(1)
    levels = [*holders, leaf]

    def built(depth):
        """What the levels from `depth` on are, with a new number in the last."""
        made = [next(numbers)]
        for make, _, _ in levels[depth:][::-1]:
            made.insert(0, eval(make, scope | {"v": made[0]}))
        return made

    held = built(0)
    scope["root"], lines = held[0], ["def f(x):", "log.write('.')", "h = root"]
    for _, _, readers in levels:
        reader = rng.choice(readers)
        if rng.random() < 0.5 and reader.count("@") == 1:
            lines[-1] = "h = " + reader.replace("@", f"({lines[-1][4:]})")
        else:
            lines.append("h = " + reader.replace("@", "h"))
    exec(text := "\n    ".join([*lines, "return x * h"]), scope)
    compiled, before = ow.jit(f := scope["f"]), None
    changes = [at for at, (_, store, _) in enumerate(levels) if store] * 2
    for depth in [None, *rng.sample(changes, len(changes))]:
        if depth is not None:
            held[depth + 1 :] = built(depth + 1)
            exec(levels[depth][1], scope | {"h": held[depth], "v": held[depth + 1]})
        found = [compiled(x).tolist(), compiled(x).tolist()]
        runs = log.tell()
        assert compiled(x).tolist() == found[0] and log.tell() == runs, (text, levels)
        wanted = f(x).tolist()
        assert found == [wanted] * 2 and wanted != before, (text, levels, depth)
        before = wanted


@pytest.mark.parametrize("seed", range(6))
def test_random_changes_to_nested_state(seed):
    rng = random.Random(seed)
    with debugger() if seed % 3 == 2 else contextlib.nullcontext():
        for holder in HOLDERS:
            holders = [holder, *rng.sample(HOLDERS, rng.randrange(2))]
            differ(rng, rng.sample(holders, len(holders)), rng.choice(LEAVES))


@pytest.mark.parametrize("leaf", LEAVES, ids=lambda leaf: leaf[0])
def test_each_way_to_read_a_number(leaf):
    make, store, readers = leaf
    for reader in readers:
        differ(
            random.Random(0),
            [("Plain(v=v)", "h.v = v", ["@.v"])],
            (make, store, [reader]),
        )


def counted(f):
    """`f` compiled, and a function that tells how often it was captured."""
    log = io.StringIO()
    return ow.jit(lambda *args: log.write(".") and f(*args)), log.tell


class Model:
    def __init__(self):
        self.vocabulary = {f"word{at}": at for at in range(50_000)}
        self.data = [(np.ones(2), at) for at in range(20_000)]
        self.table = np.ones((2000, 2))
        self.layers = [(np.eye(2), np.ones(2)), (np.eye(2), np.ones(2))]
        self.scales = {"w0": np.ones(2), "w1": np.ones(2)}
        self.shift0, self.shift1, self.steps, self.is_checked = 0.0, 1.0, 0, False

    def evaluate(self):
        return sum(label for _, label in self.data)

    def embed(self, x, table):
        return x + table[: x.shape[0]].T[0] + table[7, 1]

    def __call__(self, x, word):
        if self.is_checked:
            x = x + self.evaluate() + len(self.data) + self.steps
        for at, (w, b) in enumerate(self.layers):
            x = (w @ x + b) * self.scales[f"w{at}"] + getattr(self, f"shift{at}")
        known = word in self.vocabulary and self.vocabulary.get("other") is None
        x = self.embed(x, self.table) * self.vocabulary[word] * known
        return x / len(self.vocabulary)


def test_of_large_things_only_what_was_read_is_watched():
    model = Model()
    compiled, captures = counted(model)
    unread = """
        steps += 1; data.append(data[0]); vocabulary["word4"] = 0; table[8:] = 5
        table[:2] = 3; layers[0][0][:] *= 2; scales["w1"] += 1"""
    read = """
        table[7, 1] = 2; vocabulary["word3"] = 9; vocabulary["new"] = 1; shift1 = 4.0
        is_checked = True; data[5] = (None, 0)"""
    compiled(x, "word3")
    assert "each call checks" not in compiled.explain()
    for changes, more in (unread, 0), (read, 1):
        for change in changes.strip().replace("\n", ";").split(";"):
            before = captures()
            exec(change.strip(), {}, vars(model))
            assert np.allclose(compiled(x, "word3").numpy(), model(x, "word3").numpy())
            assert captures() == before + more, change
    assert "each call checks" in compiled.explain()


def test_an_array_too_large_to_copy():
    table = np.zeros((2**10, 2**10 + 1)).T
    compiled, captures = counted(lambda x: x + table.sum())
    for value in 0, 0, 1:
        table[-1, -1] = value
        assert compiled(x).tolist() == [1 + value, 2 + value]
    assert captures() == 2 and f"{table.nbytes:,} bytes" in compiled.explain()


def test_the_environment_modules_and_code(monkeypatch):
    def helper():
        return 1

    def f(x):
        import state_under_test as module

        flags = os.getenv("OW_A", "0") + os.environ.get("OW_B", "0")
        return ow.abs(x) * int(flags) + module.rate + helper() + round(2.5)

    module = types.ModuleType("state_under_test")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    module.rate, compiled = 0, ow.jit(f)
    for change in [
        lambda: None,
        lambda: monkeypatch.setenv("OW_A", "1"),
        lambda: monkeypatch.setenv("OW_B", "2"),
        lambda: setattr(module, "rate", 3),
        lambda: setattr(helper, "__code__", (lambda: 7).__code__),
        lambda: monkeypatch.setitem(globals(), "round", float),
        lambda: monkeypatch.setattr(ow, "abs", ow.neg),
    ]:
        change()
        assert compiled(x).tolist() == compiled(x).tolist() == f(x).tolist()


def test_shapes_that_change_in_place():
    table, tensor = np.ones(2), ow.tensor([1.0, 2.0])
    compiled = ow.jit(lambda x: (x + table, x * tensor.ndim))
    compiled(x), compiled(x)
    table.resize((2, 1), refcheck=False)
    assert compiled(x)[0].shape == (2, 2)
    tensor.reshape_([2, 1])
    assert compiled(x)[1].tolist() == [2, 4]


def test_each_thread_has_its_own_locals():
    own = local(1)
    compiled = ow.jit(lambda x: x * getattr(own, "v", 5))
    with ThreadPoolExecutor(1) as pool:
        for _ in range(2):
            assert compiled(x).tolist() == [1, 2]
            assert pool.submit(compiled, x).result().tolist() == [5, 10]


def test_what_another_thread_reads_for_the_function():
    options = {"by": 2}
    with ThreadPoolExecutor(1) as pool:
        compiled = ow.jit(lambda x: x * pool.submit(lambda: options["by"]).result())
        for options["by"] in 2, 3:
            assert compiled(x).tolist() == (x * options["by"]).tolist()


def test_a_change_by_other_code_during_the_capture():
    model = Plain(by=2)
    stream = io.StringIO()  # what it holds is not watched
    stream.flush = functools.partial(setattr, model, "by", 3)
    compiled = ow.jit(lambda x: (x * model.by, stream.flush())[0])
    assert [compiled(x).tolist() for _ in "ab"] == [[2, 4], [3, 6]]


class Stateful:
    def __init__(self):
        self.t, self.is_first, self.counts, self.history = 0, True, {"t": 0}, []
        self.buffer = np.zeros(1)
        self.rates = (0.5**step for step in itertools.count())

    def attribute(self, x):
        self.t += 1
        return x * self.t

    def flag(self, x):
        is_first, self.is_first = self.is_first, False
        return x * is_first

    def item(self, x):
        self.counts["t"] += 1
        return x * self.counts["t"]

    def length(self, x):
        self.history.append(0)
        return x * len(self.history)

    def window(self, x):
        self.history.append(1)
        return x * sum(self.history)

    def values(self, x):
        self.counts["t"] += 1
        return x * sum(self.counts.values())

    def array(self, x):
        self.buffer[0] += 1
        return x * self.buffer

    def iterator(self, x):
        return x * next(self.rates)

    def new(self, x):
        self.made = getattr(self, "made", 0) + 1
        return x * self.made


@pytest.mark.parametrize(
    "name", "attribute flag item length window values array iterator new".split()
)
@pytest.mark.parametrize("context", [contextlib.nullcontext, debugger])
def test_a_function_that_uses_what_it_changes(name, context):
    f, compiled = getattr(Stateful(), name), ow.jit(getattr(Stateful(), name))
    with context():
        assert compiled(x).tolist() == f(x).tolist()
        assert "captures again" in compiled.explain()
        for _ in range(4):
            assert compiled(x).tolist() == f(x).tolist()
    assert ("op by op" in compiled.explain()) == (name != "flag")


@pytest.mark.parametrize("name", ["attribute", "flag", "item"])
def test_what_it_changes_beyond_the_first_walk(name, monkeypatch):
    monkeypatch.setattr(watch, "MOST_PREVIEWED", 1)
    f, compiled = getattr(Stateful(), name), ow.jit(getattr(Stateful(), name))
    for _ in range(5):
        assert compiled(x).tolist() == f(x).tolist()


def test_too_much_to_watch_under_a_debugger(monkeypatch):
    monkeypatch.setattr(watch, "MOST_GUESSED", 100)
    rows = [[at] for at in range(200)]
    compiled = ow.jit(lambda x: x * rows[-1][0])
    with debugger():
        for rows[-1][0] in range(5):
            assert compiled(x).tolist() == (x * rows[-1][0]).tolist()
    assert "op by op, as it could not be followed" in compiled.explain()


def test_side_effects_that_it_does_not_use_happen_once():
    class Noisy(Stateful):
        @functools.cached_property
        def by(self):
            return 2

        def __call__(self, x):
            self.t += 1
            self.counts["t"] += 1
            self.history.append(x.shape)
            recent.append(x.shape)
            counter[x.shape] += 1
            self.size = x.shape[0]
            logging.getLogger(__name__).debug("captured")
            return x * self.by / self.size

    model, recent, counter = Noisy(), collections.deque(), collections.Counter()
    assert model.by == 2
    functions = ow.jit(model), ow.jit(model)
    for f in functions * 3:
        assert (f(x).tolist(), f(x[:1]).tolist()) == ([1, 2], [2])
    assert model.t == 4
    model.by = 4
    assert functions[0](x).tolist() == [2, 4]


def test_a_function_that_keeps_a_result():
    model = Plain(size=0, steps=0)

    def cached(x):
        if model.size < len(x):
            model.size, model.ramp = len(x), ow.arange(0, len(x), 1)
        return x * model.ramp

    def counting(x):
        model.steps += 1
        model.hidden = x * model.steps
        return model.hidden

    cached, counting = ow.jit(cached), ow.jit(counting)
    for step in range(1, 6):
        assert cached(x).tolist() == [0, 2]
        assert counting(x).tolist() == [step, 2 * step]


def test_a_tensor_that_it_replaces_is_not_lost_in_silence():
    model = Plain(mean=ow.tensor(0.0))

    def f(x):
        model.mean = 0.9 * model.mean + 0.1 * x.mean()
        return x - model.mean

    with pytest.raises(ow.TraceError, match="in place of a tensor that it read"):
        ow.jit(f)(x)


def test_a_debugger_and_a_profiler_still_see_the_function():
    model = Plain(by=2)

    def scaled(x):
        return x * model.by

    with debugger() as events:
        ow.jit(scaled)(x)
    with cProfile.Profile() as profile:
        ow.jit(scaled)(x)
    assert "scaled" in events
    assert scaled.__code__ in [each.code for each in profile.getstats()]
    with pytest.raises(AttributeError):
        ow.jit(lambda x: model.absent)(x)
    assert sys.gettrace() is None
