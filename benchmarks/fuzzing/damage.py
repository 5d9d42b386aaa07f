"""Ways to spoil bytes and parsed documents, and what must hold of any refusal."""

import copy
import math
from contextlib import contextmanager

from fourfold.errors import InputError

MAX_CHARACTERS = 700
# Never an address or a python: name, which would be fetched or run.
WORDS = [
    *("", " ", "a", "0", "-1", "1e999", "nan", "true", "NA", "é語😀", "a\0b", "a\nb", "\x1b[2J", "\u202e", "x" * 2_000),
    *("*", "^.*$", "[", "[/x]", "$", "${n", "{0}", "%s", "<b>", '"', "'", "\\", "=1+1", "a.b", "a,b", "a=b", "~nobody"),
    *("\ud800", "\udce9", "٣", "²", "9" * 5_000),
]
NUMBERS = [
    *(0, 1, -1, 2, 3, 2**31, 2**63, -(2**63) - 1, 10**30, 10**400),
    *(0.0, -0.0, 0.5, -0.5, 1.5, 1e-9, 1e-300, 5e-324, 1e18, 1e99, -1e99, 1e200, 1.7e308, -1.7e308, math.inf, math.nan),
]
BYTES = [
    *(bytes([byte]) for byte in b",;\t| \"\n\r\0\x1a\x1f\x0c\x85\xe9\xff#.-+0159e\\[]{}:='<>/"),
    *(b"\r\n", b'""', b"\n\n", b"\xef\xbb\xbf", b"\xe2\x80\xa8", b"\xc2\xa0", b"NA", b"null", b"true", b"Total"),
    *(b"sep=;\n", b"9" * 20, b"9" * 5_000, b"1e999", b"\\ud800", b"\\u0000", b"[" * 3_000, b"\xff\xff\xff\x7f"),
]


@contextmanager
def refusal_allowed():
    """An InputError ends the block, and must be a short line."""
    try:
        yield
    except InputError as error:
        message = str(error)
        assert len(message) <= MAX_CHARACTERS, f"a long message: {message[:200]}"
        assert message.isprintable(), f"a message that is not one plain line: {message[:200]!r}"
        if "cannot be read (" in message:  # the last resort, which would hide a fault of ours
            raise error.__cause__ or error from None


def spoil_bytes(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 3, 6])):
        at = rng.randrange(len(data) + 1)
        end = at + rng.choice([1, 1, 2, 5, 20])
        match rng.randrange(12):
            case 0:
                del data[at:]
            case 1 | 2:
                del data[at:end]
            case 3:
                data[rng.randrange(len(data) + 1) : 0] = data[at : end + 20]
            case 4 | 5 | 6:
                data[at : at + 1] = bytes([rng.randrange(256)])
            case 7 | 8:
                data[at:end] = rng.choice(BYTES)
            case _:
                data[at:at] = rng.choice(BYTES)
    return bytes(data)


def spoil_tree(rng, tree):
    """Changes parsed JSON or TOML in place, mostly keeping a value's type so that the change gets past the schema."""
    by_shape = {}
    _find_places(tree, (), by_shape)
    # By shape first, or the cells of one long list would take nearly every turn. Words seldom break anything.
    weights = [1 if isinstance(alike[0][2], str) else 3 for alike in by_shape.values()]
    for alike in rng.choices(list(by_shape.values()), weights):
        others = [value for _, _, value in alike]
        for parent, key, value in alike if rng.random() < 0.15 else [rng.choice(alike)]:
            if isinstance(parent, dict) and rng.random() < 0.1:
                moved = parent.pop(key, None)
                if rng.random() < 0.5:
                    parent[rng.choice(WORDS)] = moved
            else:
                parent[key] = _changed(rng, value, others)
    return tree


def _find_places(node, shape, by_shape):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        own = (*shape, key if isinstance(key, str) and shape[-1:] != ("metrics",) else "*")
        by_shape.setdefault(own, []).append((node, key, value))
        if isinstance(value, dict | list):
            _find_places(value, own, by_shape)


def _changed(rng, value, others):
    if (chance := rng.random()) < 0.2:
        return copy.deepcopy(rng.choice(others))
    if chance < 0.3 or value is None:
        return anything(rng)
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return rng.choice([*NUMBERS, -value, value + 1])
    if isinstance(value, str):
        return rng.choice(WORDS)
    if isinstance(value, list):
        return copy.deepcopy(rng.choice([[], value[:1], value[1:], value[::-1], value + value[-1:], value[:1] * 2]))
    return copy.deepcopy(rng.choice([{}, dict(list(value.items())[1:]), value | {"other": anything(rng)}]))


def anything(rng, numbers=NUMBERS, words=WORDS):
    match rng.randrange(9):
        case 0:
            return rng.choice([None, True, False])
        case 1:
            return [anything(rng, numbers, words) for _ in range(rng.randrange(3))]
        case 2:
            return {rng.choice(words): anything(rng, numbers, words) for _ in range(rng.randrange(2))}
        case 3 | 4 | 5:
            return rng.choice(numbers)
    return rng.choice(words)
