"""Checks on the arguments of the propagation layer."""

import math
from collections.abc import Iterable
from numbers import Integral
from typing import Any


def check_choice(name: str, value: Any, choices: tuple) -> None:
    if value not in choices:
        raise ValueError(f'Expected {name} in {choices}, but got {value!r}')


def check_count(name: str, value: Any) -> None:
    if not isinstance(value, Integral) or int(value) < 0:
        raise ValueError(
            f'Expected {name} to be an integer of at least 0, but got '
            f'{value!r}'
        )


def check_steps(steps: Iterable[int]) -> list[int]:
    if not isinstance(steps, Iterable) or not (listed := list(steps)):
        raise ValueError(
            f'Expected steps to list step counts, such as (0, 1, 3), but got '
            f'{steps!r}'
        )
    for step in listed:
        check_count('each of steps', step)
    return [int(step) for step in listed]


def check_weights(
    lam: float,
    fidelity: float | None,
    step_size: float | None,
    learnable: bool,
) -> None:
    for name, value in (('lam', lam), ('fidelity', fidelity)):
        if value is not None and not 0 <= value < math.inf:
            raise ValueError(
                f'Expected {name} to be finite and at least 0, but got {value}'
            )
    if fidelity is None and lam > 1:
        raise ValueError(
            f'Expected lam of at most 1, as fidelity is 1 - lam, but got '
            f'{lam}. Pass fidelity to use a larger one'
        )
    if learnable and not 0 < lam < 1:
        raise ValueError(
            f'Expected a learnable lam to start inside (0, 1), but got {lam}'
        )
    if step_size is not None and not 0 < step_size < math.inf:
        raise ValueError(
            f'Expected step_size to be above 0 or None, but got {step_size}'
        )
