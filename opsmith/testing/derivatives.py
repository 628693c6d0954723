"""Gradients against finite differences."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from opsmith.testing.comparing import Array, element, widened
from opsmith.testing.trials import Trial, weights_for
from opsmith.testing.verdicts import Check, Fault

Evaluate = Callable[[dict[str, Array]], dict[str, Array]]
_MAX_PROBES = 64  # for each input
# Steps, and the tolerance. A later step is tried only where the one before disagrees, as it may have crossed a kink.
_SETTINGS = {8: ((1e-6, 1e-8, 1e-4), 1e-5), 4: ((4e-3, 3e-4, 3e-2), 5e-3)}
_DIRECTIONAL_STEPS = (1e-6, 2e-8)  # the second is for when the first steps over a kink


def weighted_change(after: Mapping[str, Array], before: Mapping[str, Array], weights: Mapping[str, Array]) -> float:
    """How much the weighted sum of the results grew. A constant NaN or infinity adds nothing."""
    total = 0.0
    for name, weight in weights.items():
        new, old = widened(after[name]), widened(before[name])
        moved = (new != old) & ~(np.isnan(new) & np.isnan(old))
        total += float(np.sum((new[moved] - old[moved]) * weight[moved].conj()).real)
    return total


def require_directional_derivative(
    function: Callable[[dict[str, Array]], Mapping[str, Array]],
    inputs: dict[str, Array],
    weights: Mapping[str, Array],
    gradients: Mapping[str, Array],
    tolerance: float,
) -> None:
    """Compare along one random direction for each input, which a wrong element anywhere would upset.

    This takes two calls for an input of any size, but needs float64 inputs that lie clear of kinks.
    """
    rng = np.random.default_rng(2)
    for name, gradient in gradients.items():
        direction = rng.uniform(0.5, 1, gradient.shape) * rng.choice([-1, 1], gradient.shape)
        if gradient.dtype.kind == "c":
            direction = direction * np.exp(1j * rng.uniform(0.3, 1.2, gradient.shape))
        terms = (gradient.conj() * direction).real
        for step in _DIRECTIONAL_STEPS:
            ahead = function(inputs | {name: inputs[name] + step * direction})
            behind = function(inputs | {name: inputs[name] - step * direction})
            slope = weighted_change(ahead, behind, weights) / (2 * step)
            if abs(slope - terms.sum()) <= tolerance * max(1, float(np.linalg.norm(terms))):
                break
        else:
            message = f"the gradient of {name} gives a slope of {terms.sum()}, but finite differences give {slope}"
            raise Fault(Check.GRADIENT, message)


def require_derivative(trial: Trial, gradients: Mapping[str, Array], evaluate: Evaluate | None = None) -> None:
    """Each element must lie between the slopes to its left and to its right, which holds at a kink or a jump too.

    The slopes are those of `evaluate`, which by default is the trial of the order before.
    """
    before, inputs = replace(trial, order=trial.order - 1), trial.inputs()
    evaluate = evaluate or before.arrays
    results = before.results(inputs)
    constants = {name for name, result in results.items() if result.stop_gradient and not before.order}
    weights = {name: weight for name, weight in weights_for(results).items() if name not in constants}
    centre = {name: widened(array) for name, array in evaluate(inputs).items() if name in weights}
    itemsize = min(array.real.itemsize for array in (*weights.values(), *(inputs[name] for name in trial.by)))
    if itemsize not in _SETTINGS:
        return
    steps, tolerance = _SETTINGS[itemsize]
    epsilon = float(np.finfo(f"f{itemsize}").eps)

    def slope(name: str, index: tuple[int, ...], step: float, axis: complex) -> tuple[float, float]:
        """The slope, and how much of it rounding could account for."""
        moved = inputs[name].copy()
        moved[index] += axis * step * max(1, abs(moved[index]))
        run = ((complex(moved[index]) - complex(inputs[name][index])) / axis).real
        found = evaluate(inputs | {name: moved})
        noise = 0.0
        for output, weight in weights.items():
            if found[output].shape != weight.shape:
                return np.nan, np.nan
            sizes, changed = np.abs(centre[output]), widened(found[output]) != centre[output]
            noise += 4 * epsilon * float(sizes[changed].sum() + sizes.max(initial=0))
        return weighted_change(found, centre, weights) / run, noise / abs(run)

    rng = np.random.default_rng(trial.case.seed)
    for name in trial.by:
        gradient = widened(gradients.get(f"{name}_grad", np.zeros_like(inputs[name])))
        axes = (1, 1j) if gradient.dtype.kind == "c" else (1,)  # a complex gradient holds the slope along each
        for flat, axis in itertools.product(sorted(rng.permutation(gradient.size)[:_MAX_PROBES]), axes):
            index = tuple(map(int, np.unravel_index(flat, gradient.shape)))
            value, estimates = (gradient[index] / axis).real, list[float]()
            for step in steps:
                (left, left_noise), (right, right_noise) = (slope(name, index, x, axis) for x in (-step, step))
                noise = max(left_noise, right_noise)
                if not np.isfinite([left, right, noise]).all():
                    break
                slack = tolerance * (min(abs(left), abs(right)) + 0.01) + noise
                is_sharp = not estimates or noise < 0.1 * abs(value - estimates[0])
                if is_sharp and min(left, right) - slack <= value <= max(left, right) + slack:
                    break
                estimates.append((left + right) / 2)
            else:
                what = "the gradient" if trial.order == 1 else "the second-order gradient"
                at = f"{element(name, index)} = {inputs[name][index]:.6g}"
                raise Fault(
                    Check.GRADIENT, f"{what} at {at} is {value:.6g}, but finite differences give {estimates[0]:.6g}"
                )
