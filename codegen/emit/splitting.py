"""Statements that hold a spec's expressions, spaced and split as black would.

Black takes a millisecond or two for each, which is more than all other work on an op.
So the common forms are laid out here, and black gets what these rules cannot be sure
of. The text is what `ast.unparse` gives: one line, with regular spaces.
"""

from __future__ import annotations

import re
from functools import cache
from itertools import pairwise

WIDTH = 88
INDENT = "    "

_STRING = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""")
_BRACKET = re.compile(r"[][(){}]")
_PAIR = re.compile(r"[\[({]#+[\])}]")  # in an outline, brackets that hold something
# What black spells otherwise, or spaces by rules that are not worth repeating.
_ODD = re.compile(
    r"""[ ]\.[^\W\d] | \b\d[\w.]*\.[a-df-zA-Z] | \.\.\.[.(\[]  # 1 .real, 2.5.real
    | e\+\d+j | ,\] | ^\(  # 1e+20j, x[a,], (a,) = b
    | \blambda[ ](?![\w, ]*:)  # lambda a=1: a
    | [^ -~]  # some letters are two columns wide
    """,
    re.VERBOSE,
)
_ODD_POWER = re.compile(
    r"""[-+~](?:[\w.]+[ ]\*\*[ ]|[^\w ])  # -x ** 2, -(x) ** 2
    | \.[ ]\*\* | \*\*[ ]\. | [^\w.]\.[\w.]+[ ]\*\*  # ... ** 2, f(x).real ** 2
    | \*\*[ ][-+~]?[\w. ]*[ ]else[ ].*[ ]if[ ]  # x ** y, then a nested conditional
    """,
    re.VERBOSE,
)
# The exponent is simple if it is a number, or if the words from there end in no bracket.
_SIMPLE_POWER = re.compile(
    rf"({_STRING.pattern})|(?<![\w.])([\w.]+) \*\* "
    r"(?=[-+~]?(?:\d|(?:[^\W\d]\w*|\.| (?!for ))++(?![(\[])))"
)
_FIRST_BRACKETS = re.compile(r"[\[({]#+([^\[({]*.?)")
_LAST_BRACKETS = re.compile(r'#[)}]$|[^\w\])}"]\[#+\]$')  # but not those of an index
_ONE_TUPLE = re.compile(r"[\])}],\)")  # black may open `(f(a, b),)`, though it fits
_VARIABLES = re.compile(r"\blambda [^:]*|^for .*? in ")
_OPENING = re.compile(r"return |if |[\w, ]+(?:: \w+)? = |")
# What may stand before a conditional expression, and is no part of it.
_LABEL = re.compile(r"""else |\w+=(?!=)|(?:"#*"|lambda[\w, ]*): |""")

_CLAUSES = re.compile(r" (?=for |if )")
_COMMAS = re.compile(r"(?<=,) ")
_BRANCHES = re.compile(r" (?=if |else )")
# Where a line breaks: at all the operators of the first kind that it has.
_OPERATORS = [
    re.compile(f" (?=(?:{operators}) )")
    for operators in (
        "and|or",
        r"[<>]=?|[=!]=|is|not in|(?<!not )in",
        *(r"\|", r"\^", "&", "<<|>>", "[-+]", "[*/%@]|//", r"\*\*"),
    )
]
_DOTS = re.compile(r"(?<=[\])}])(?=\.)")


class _Unsure(Exception):
    pass


@cache  # many ops have the same check or the same last line
def split(text: str, depth: int = 1) -> str:
    """Any one statement, or the header of a block, after `depth` indents."""
    try:
        lines = _split_statement(text, WIDTH - 4 * depth)
    except _Unsure:
        return by_black(text, depth)
    return f"\n{INDENT * depth}".join(lines)


@cache
def by_black(text: str, depth: int) -> str:
    import black

    is_header = text.endswith(":")
    mode = black.Mode({black.mode.TargetVersion.PY311}, line_length=WIDTH - 4 * depth)
    lines = black.format_str(text + " pass" * is_header, mode=mode).splitlines()
    return f"\n{INDENT * depth}".join(lines[:-1] if is_header else lines)


def _hugged(line: str) -> str:
    """`line` with no spaces around a power of two simple operands."""
    if " ** " not in line:
        return line
    return _SIMPLE_POWER.sub(lambda found: found[1] or f"{found[2]}**", line)


def _without_strings(text: str) -> str:
    return _STRING.sub(lambda string: f'"{"#" * (len(string[0]) - 2)}"', text)


def _outline(text: str) -> str:
    """`text` with all that is inside quotes and brackets blanked out."""
    code = _without_strings(text)
    parts, depth, start = [], 0, 0
    for bracket in _BRACKET.finditer(code):
        if bracket[0] in "([{":
            depth += 1
            if depth == 1:
                parts.append(code[start : bracket.end()])
                start = bracket.end()
        elif (depth := depth - 1) == 0:
            parts.append("#" * (bracket.start() - start))
            start = bracket.start()
    return "".join(parts) + code[start:]


def _split_statement(text: str, width: int) -> list[str]:
    code = _without_strings(text)
    if _ODD.search(code) or (" ** " in code and _ODD_POWER.search(code)):
        raise _Unsure
    if len(line := _hugged(text)) <= width:
        return [line]
    outline = _outline(text)
    start = _length(_OPENING, outline)
    end = len(text) - text.endswith(":")
    value = outline[start:end]
    if value.startswith("lambda"):
        raise _Unsure
    cuts = _cuts(value)
    # With one operator at most, black prefers brackets that are there to new ones.
    first = _FIRST_BRACKETS.match(value)
    is_bracketed = _LAST_BRACKETS.search(value) or (first and len(first[1]) < width - 3)
    if not cuts or (len(cuts) == 1 and (is_bracketed or value[cuts[0]] == ".")):
        lines = _split_at_brackets(text, outline, width)
    elif start:
        lines = _parenthesised(text, start, end, width)
    else:
        raise _Unsure
    if len(lines[0]) > width:
        raise _Unsure
    return lines


def _cuts(outline: str) -> list[int]:
    """Where the loosest operators of an expression are."""
    if " for " in outline:
        return [at for at in _at(_CLAUSES, outline) if at >= outline.index(" for ")]
    hidden = _VARIABLES.sub(lambda names: "#" * len(names[0]), outline)
    if cuts := _at(_COMMAS, hidden):
        return cuts
    if " else " in outline:
        return _at(_BRANCHES, outline)[:2]  # those after them are nested
    for operator in _OPERATORS:
        if cuts := _at(operator, hidden):
            return cuts
    return _at(_DOTS, outline)


def _split_inside(text: str, width: int, opening: str = "") -> list[str]:
    """The lines for what stands in brackets; for all of it, if `opening` is given."""
    line = _hugged(text)
    # A collection that is opened has one item on each line, even if all would fit.
    if len(line) <= width and not (", " in text and _opens_value(opening)):
        return [line]
    outline = _outline(text)
    cuts = _cuts(outline)
    is_listing = bool(cuts) and text[cuts[0] - 1] == ","
    if len(line) <= width and not is_listing:
        return [line]
    if " else " in outline and not is_listing and " for " not in outline:
        start, end = _length(_LABEL, outline), len(text.removesuffix(","))
        if outline[start] == "*" or ":" in outline[start : cuts[0]]:
            raise _Unsure
        if start or end < len(text) or not opening.endswith("("):
            return _parenthesised(text, start, end, width)
    if not cuts or (len(cuts) == 1 and text[cuts[0]] == "."):
        return _split_at_brackets(text, outline, width)
    text += "," * is_listing
    parts = [text[a:b].lstrip() for a, b in pairwise([0, *cuts, len(text)])]
    return [each for part in parts for each in _split_inside(part, width)]


def _split_at_brackets(text: str, outline: str, width: int) -> list[str]:
    """Open the last brackets that leave a first line which fits."""
    pairs = [pair.span() for pair in _PAIR.finditer(outline)]
    for start, end in reversed(pairs):
        head, tail = text[: start + 1], text[end - 1 :]
        if len(tail) > width or _ONE_TUPLE.search(tail):
            break
        if len(_hugged(head)) <= width or len(pairs) == 1:
            return _enclosed(head, text[start + 1 : end - 1], tail, width)
    if pairs:
        raise _Unsure
    return [_hugged(text)]


def _parenthesised(text: str, start: int, end: int, width: int) -> list[str]:
    return _enclosed(f"{text[:start]}(", text[start:end], f"){text[end:]}", width)


def _enclosed(head: str, body: str, tail: str, width: int) -> list[str]:
    lines = _split_inside(body, width - len(INDENT), head)
    return [_hugged(head), *[INDENT + line for line in lines], _hugged(tail)]


def _opens_value(head: str) -> bool:
    """Whether `head` ends in a bracket that is not that of a call or an index."""
    return bool(head) and not re.search(r"""[\w\])}"'].$""", head)


def _at(pattern: re.Pattern[str], outline: str) -> list[int]:
    return [found.start() for found in pattern.finditer(outline)]


def _length(prefix: re.Pattern[str], outline: str) -> int:
    found = prefix.match(outline)
    return found.end() if found else 0
