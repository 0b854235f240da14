"""Fields that vary in time, as space factors times signals that they share."""

import numpy as np

from fempde.arrays import Array
from fempde.errors import InputError
from fempde.inputs.algebra import jumps, names_in, products
from fempde.pde.fields import Field
from fempde.pde.signals import Signals, Values, separate

# Times and points of the scan for pulses. A callable costs a call for each time.
FORMULA_SCAN, CALLABLE_SCAN = (50_000, 12), (4000, 400)


def separated(
    fields: list[Field], points: Array, start: float, span: float, tolerance: float
) -> tuple[Array, Signals]:
    """Space factors by (field, signal, point), and signals of size one, from the start on."""
    name = fields[0].name
    brief = np.unique(np.concatenate([moments(each, points, start, span) for each in fields]))
    breaks = np.unique(np.concatenate([knots(each, start, span) for each in fields]))
    samples, shapes = zip(*(_in_few_coordinates(each, points, start) for each in fields))
    # Any of the fields may get the greatest weight, so each is resolved to its own size.
    probes = np.r_[np.linspace(0, span, 34)[1:-1], brief[:: 1 + len(brief) // 64]]
    seen = [each(probes) for each in samples]
    sizes = [np.abs(each).max(initial=0) or 1.0 for each in seen]
    ends = np.cumsum([each.shape[1] for each in seen])

    def sample(times: Array) -> Array:
        return np.hstack([each(times) / size for each, size in zip(samples, sizes)])

    # Far from zero, as with seconds since 1970, t itself is known to fewer digits.
    tolerance = max(tolerance, 1e3 * float(np.spacing(abs(start) + span)) / span)
    factors, signals = separate(sample, ends[-1], span, tolerance, name, brief, breaks)
    parts = zip(np.split(factors, ends[:-1], axis=1), sizes, shapes)
    whole = [size * (part if shape is None else part @ shape) for part, size, shape in parts]
    return np.array(whole), signals


def in_time_and_space(field: Field) -> list[tuple[Field, Field]] | None:
    """Pairs of a function of time and one of space whose products sum to the field, if any do."""
    if not field.steps:
        return None
    pairs = products(field.steps, {"t", *field.scope.series})
    found = [(field.with_steps(when), field.with_steps(where)) for when, where in pairs]
    return None if any(where.varies_in_time for _, where in found) else found


def knots(field: Field, start: float, span: float) -> Array:
    """Times since the start at which a formula is known to jump or bend."""
    found = [jumps(field.steps, "t", start, start + span)]
    for name in names_in(field.steps).intersection(field.scope.series):
        times, _ = field.scope.series[name]
        first, last = 2 * times[[0, -1]] - times[[1, -2]]  # it is held for one more interval
        if start < first or start + span > last:
            raise InputError(
                f"[series] {name} runs from t = {times[0]:g} to {times[-1]:g}, but it is needed "
                f"from {start:g} to {start + span:g}."
            )
        found.append(times)
    since = np.concatenate(found) - start
    return since[(since > 0) & (since < span)]


def moments(field: Field, points: Array, start: float, span: float) -> Array:
    """Times since the start at which a pulse may hide from a coarse scan.

    They are the kinks in a fine scan of a few points, and a formula's numbers and jumps.
    """
    if not field.varies_in_time or not len(points):
        return np.zeros(0)
    count, few = FORMULA_SCAN if field.steps else CALLABLE_SCAN
    times = span * (np.arange(count) + 0.5) / count
    if pairs := in_time_and_space(field):
        scan = np.hstack([when.over(points[:1], start + times) for when, _ in pairs])
        scan = scan / (np.abs(scan).max(axis=0) + 1e-300)
    else:
        some = np.unique(np.linspace(0, len(points) - 1, few).astype(int))
        scan = field.over(points[some], start + times)
    bends = np.abs(np.diff(scan, 2, axis=0)).max(axis=1)
    sharpest = np.argpartition(bends, -2000)[-2000:]
    kinks = times[1 + sharpest[bends[sharpest] > 100 * np.median(bends)]]
    numbers = [step for step in field.steps if isinstance(step, float)]
    marks = np.r_[start, numbers, jumps(field.steps, "t", start, start + span)] - start
    marks = np.unique(np.clip(marks, 0, span))
    found = np.r_[kinks, marks, (marks[1:] + marks[:-1]) / 2]
    return found[(found > 0) & (found < span)]


def _in_few_coordinates(field: Field, points: Array, start: float) -> tuple[Values, Array | None]:
    """The field as sample(times) @ shapes. Without shapes, the sample is the field itself."""
    if (pairs := in_time_and_space(field)) is None:
        return lambda times: field.over(points, start + times), None
    table = np.array([where(points) for _, where in pairs])
    sizes = np.abs(table).max(axis=1, keepdims=True)
    mixing, strengths, shapes = np.linalg.svd(table / (sizes + 1e-300), full_matrices=False)
    kept = strengths >= 1e-14 * strengths[0]
    peaks = np.abs(shapes[kept]).max(axis=1)
    mixing = sizes * mixing[:, kept] * strengths[kept] * peaks

    def sample(times: Array) -> Array:
        return np.hstack([when.over(points[:1], start + times) for when, _ in pairs]) @ mixing

    return sample, shapes[kept] / peaks[:, None]
