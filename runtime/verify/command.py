"""`opwright verify`."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from opwright.runtime.core.backends import as_device, backend_names
from opwright.runtime.core.errors import ArgumentError, DeviceError
from opwright.runtime.core.library import ops_of
from opwright.runtime.core.op import Op
from opwright.runtime.verify.checks import CHECKS
from opwright.runtime.verify.outcomes import Outcome, Status
from opwright.runtime.verify.runner import verify
from opwright.runtime.verify.targets import target_checks


def chosen_ops(package: str, names: list[str]) -> list[Op]:
    """The named ops, or all, each followed by its backward ops."""
    ops = {name: op for name, op in ops_of(package).items() if not op.twin_of}
    chosen: dict[str, Op] = {}
    for given in names or ops:
        name: str | None = given.removeprefix(f"{package}.")
        if name not in ops:
            close = get_close_matches(given, ops, 1)
            hint = f"; did you mean {close[0]}?" if close else ""
            raise ArgumentError(f"{package} has no op {given!r}{hint}")
        while name and name not in chosen:
            chosen[name] = ops[name]
            name = ops[name].backward
    return list(chosen.values())


def chosen_devices(names: list[str]) -> list[str]:
    """The named devices, or each backend that loads on this machine."""
    devices = [as_device(name) for name in names]
    for name in () if names else backend_names():
        try:
            devices.append(as_device(name))
        except DeviceError as error:
            print(f"? {name} is left out: {error}")
    return devices


def run(
    ops: list[Op],
    devices: list[str],
    seed: int,
    strict: bool,
    targets: Sequence[str] = (),
    timeout: float = 0,
) -> int:
    chosen = [each for name in targets for each in target_checks(name)] or CHECKS
    if targets:  # they have no backward ops of their own to call
        ops = [op for op in ops if not op.forward]
    rows: dict[str, list[Outcome]] = {}
    for device in devices:
        for op in ops:
            label = op.name if devices == ["cpu"] else f"{op.name} on {device}"
            _progress(f"[{len(rows) + 1}/{len(ops) * len(devices)}] {label}")
            rows[label] = verify(
                op, device=device, seed=seed, checks=chosen, timeout=timeout
            )
            _progress("")
            for outcome in rows[label]:
                if outcome.status is Status.FAILED:
                    print(outcome.detail, end="\n\n", flush=True)
    print(table(rows), *_gaps(rows), *_remarks(rows), sep="\n")
    counts = Counter(outcome.status for row in rows.values() for outcome in row)
    print(
        f"{len(ops)} op{'s' * (len(ops) != 1)}, seed {seed}: "
        f"{counts[Status.PASSED]} checks passed, {counts[Status.FAILED]} failed, "
        f"{counts[Status.UNCHECKED]} could not be made"
    )
    is_strict = strict or not counts[Status.PASSED]  # checking nothing is no success
    return int(bool(counts[Status.FAILED] or (is_strict and counts[Status.UNCHECKED])))


def _progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)
    elif text:
        print(text, file=sys.stderr, flush=True)


def _mark(outcome: Outcome) -> str:
    is_partial = outcome.status is Status.PASSED and outcome.detail
    return outcome.status.value + ("*" if is_partial else "")


def table(rows: dict[str, list[Outcome]]) -> str:
    """Op against check, without the checks that apply to none of the ops."""
    columns = [["op", *rows]]
    for outcomes in zip(*rows.values(), strict=True):
        if any(each.status is not Status.INAPPLICABLE for each in outcomes):
            columns.append([outcomes[0].check, *map(_mark, outcomes)])
    padded = [
        [cell.ljust(max(map(len, column))) for cell in column] for column in columns
    ]
    return "".join(
        "  ".join(line).rstrip() + "\n" for line in zip(*padded, strict=True)
    )


def _gaps(rows: dict[str, list[Outcome]]) -> Iterator[str]:
    """For each op, why checks could not be made."""
    for label, row in rows.items():
        gaps: dict[str, list[str]] = {}
        for outcome in row:
            if outcome.status is Status.UNCHECKED:
                gaps.setdefault(outcome.detail, []).append(outcome.check)
        for reason, checks in gaps.items():
            yield f"? {label} ({', '.join(checks)}): {reason}"


def _remarks(rows: dict[str, list[Outcome]]) -> Iterator[str]:
    """What was left out of the other checks, once for all the ops that it holds of."""
    remarks: dict[tuple[str, str, str], list[str]] = {}
    for label, row in rows.items():
        for outcome in row:
            is_sound = outcome.status in (Status.INAPPLICABLE, Status.PASSED)
            if outcome.detail and is_sound:
                key = _mark(outcome), outcome.check, outcome.detail
                remarks.setdefault(key, []).append(label)
    for (mark, check, remark), labels in remarks.items():
        yield f"{mark} {', '.join(labels)} ({check}): {remark}"
