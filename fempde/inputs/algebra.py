"""What can be read off a formula's steps: its factors, and where it jumps."""

from collections.abc import Collection, Iterator, Mapping
from itertools import product

import numpy as np

from fempde.arrays import Array
from fempde.errors import InputError
from fempde.inputs.formula import Formula, Steps, evaluate
from fempde.inputs.functions import FUNCTIONS, Comparison, Junction, Operation
from fempde.inputs.messages import shown

ONE: Steps = (1.0,)
MOST_PRODUCTS = 64  # past it a product of sums is left as it stands
SCAN = 4096  # places at which a condition is tried for a change

_AT_ZERO = (FUNCTIONS["step"][0], np.sign)
_STAIRS = (np.floor, np.ceil, np.mod)

type Products = list[tuple[Steps, Steps]]


def names_in(steps: Steps) -> set[str]:
    return {step for step in steps if isinstance(step, str)}


def substituted(steps: Steps, values: Mapping[str, float]) -> Steps:
    return tuple(float(values[s]) if isinstance(s, str) and s in values else s for s in steps)


def products(steps: Steps, names: Collection[str]) -> Products:
    """Pairs (weight, rest) whose products sum to the formula. A weight depends on `names` alone.

    A rest is free of them, unless the formula does not factor there, as exp(-x/L) does not in L.
    """
    stack: list[tuple[int, Products]] = []
    for end, step in enumerate(steps):
        start, found = end, None
        if isinstance(step, tuple):
            operands, stack = stack[-step[1] :], stack[: -step[1]]
            start = operands[0][0]
        whole = steps[start : end + 1]
        if (used := names_in(whole)).intersection(names):
            if used.issubset(names):
                found = [(whole, ONE)]
            elif isinstance(step, tuple):
                found = _combined(step[0], [each for _, each in operands], names)
        stack.append((start, _merged(found, names) if found else [(ONE, whole)]))
    return stack[0][1]


def _combined(operation: Operation, operands: list[Products], names: Collection[str]) -> Products:
    """Nothing, if the operation does not keep the factors apart."""
    first, last = operands[0], operands[-1]
    if operation in (np.add, np.positive):
        return [pair for each in operands for pair in each]
    if operation in (np.subtract, np.negative):
        negated = [(weight, (*rest, (np.negative, 1))) for weight, rest in last]
        return [*(first if len(operands) == 2 else ()), *negated]
    if (operation is np.multiply and len(first) * len(last) <= MOST_PRODUCTS) or (
        operation is np.divide and len(last) == 1
    ):
        return [
            (_joined(a, b, operation), _joined(p, q, operation))
            for (a, p), (b, q) in product(first, last)
        ]
    if operation is np.where and len(first) == 1 and ONE in first[0]:
        (on_names, on_others), choose = first[0], (np.where, 3)
        chosen: Products = []
        for branch, pairs in enumerate(operands[1:]):
            for weight, rest in pairs:
                factor = rest if on_names == ONE else weight
                both = (0.0, *factor, choose) if branch else (*factor, 0.0, choose)
                chosen.append(
                    (weight, on_others + both) if on_names == ONE else (on_names + both, rest)
                )
        return chosen
    return []


def _joined(left: Steps, right: Steps, operation: Operation) -> Steps:
    if right == ONE:
        return left
    return right if left == ONE and operation is np.multiply else (*left, *right, (operation, 2))


def _merged(pairs: Products, names: Collection[str]) -> Products:
    rests: dict[tuple[Steps, bool], Steps] = {}
    for weight, rest in pairs:
        key = weight, names_in(rest).isdisjoint(names)
        rests[key] = (*rests[key], *rest, (np.add, 2)) if key in rests else rest
    return [(weight, rest) for (weight, _), rest in rests.items()]


def switches(steps: Steps) -> Iterator[Steps]:
    """The parts of a formula that take only a few values, and at whose changes it may jump."""
    starts: list[int] = []
    for end, step in enumerate(steps):
        if not isinstance(step, tuple):
            starts.append(end)
            continue
        operation, count = step
        first, second = [*starts[-count:], end][:2]
        starts[-count:] = [first]
        if operation is np.where:
            yield (*steps[first:second], 0.0, (np.not_equal, 2))
        elif operation is np.mod:
            yield (*steps[first:end], (np.floor_divide, 2))
        elif isinstance(operation, Comparison | Junction) or operation in (*_AT_ZERO, *_STAIRS):
            yield steps[first : end + 1]


def require_no_jump_in(formula: Formula, unknowns: Collection[str]) -> None:
    """A jump that moves with an unknown has no derivative in it."""
    for switch in switches(formula.steps):
        if inside := sorted(names_in(switch).intersection(unknowns)):
            raise InputError(
                f"{formula.where}: in {shown(formula.text)} the unknown {inside[0]} stands inside "
                "a comparison or another jump. Give its value, or use a smooth step such as tanh."
            )


def jumps(steps: Steps, name: str, low: float, high: float) -> Array:
    """Where, between low and high, the formula's conditions on this variable alone change."""
    found = [np.zeros(0)]
    for switch in {each for each in switches(steps) if names_in(each) == {name}}:
        # A narrow band lies at or about the condition's own numbers.
        numbers = np.unique([low, *(step for step in switch if isinstance(step, float))])
        marks = np.r_[numbers, -numbers, (numbers[1:] + numbers[:-1]) / 2]
        scan = np.union1d(np.linspace(low, high, SCAN), np.clip(marks, low, high))
        with np.errstate(all="ignore"):
            values = np.nan_to_num(evaluate(switch, {name: scan}))
            changes = np.flatnonzero(np.diff(values))
            before, after = scan[changes], scan[changes + 1]
            for _ in range(64 if len(changes) else 0):
                middle = (before + after) / 2
                same = np.nan_to_num(evaluate(switch, {name: middle})) == values[changes]
                before, after = np.where(same, middle, before), np.where(same, after, middle)
        found.append(np.where(np.isin(before, marks), before, after))
    places = np.unique(np.concatenate(found))
    return places[(places > low) & (places < high)]
