"""Which spellings stand for the same category."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import partial

TRUTH_VALUES = {
    **dict.fromkeys(('1', 'true', 't', 'yes', 'y', 'wahr', 'vrai'), 1),
    **dict.fromkeys(('0', 'false', 'f', 'no', 'n', 'falsch', 'faux'), 0),
}
_NUMBER = re.compile(r'[-+]?\d+(\.\d*)?(e[-+]?\d{1,3})?', re.A)


def match_spellings(
    values: Iterable[str], known: Sequence[str]
) -> dict[str, str]:
    """Maps each new value that respells one of ``known`` to that one.

    ``1.0`` respells ``1``, and ``RED`` respells ``red``. Where all of
    ``known`` are words for yes and no, so does ``t`` respell ``True``.
    """
    new = set(values) - set(known)
    if not new:
        return {}
    is_flag = all(_meaning(name, True) in (0, 1) for name in known)
    meaning = partial(_meaning, is_flag=is_flag)
    meanings = [*map(meaning, known)]
    uses, names = Counter(meanings), dict(zip(meanings, known, strict=True))
    return {v: names[x] for v in new if uses.get(x := meaning(v)) == 1}


def spell_plainly(value: object) -> str:
    """As text, in which 7 and 7.0 are alike."""
    if isinstance(value, float) and value % 1 == 0:
        return str(int(value))
    return str(value)


def _meaning(name: str, is_flag: bool) -> object:
    name = name.strip().casefold()
    if is_flag and name in TRUTH_VALUES:
        return TRUTH_VALUES[name]
    # An int equals its Decimal, and is made and hashed far sooner.
    if name.isdecimal() and name.isascii() and len(name) < 100:
        return int(name)
    return Decimal(name) if _NUMBER.fullmatch(name) else name
