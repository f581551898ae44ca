"""Model selection on dev records: grid search for each variant, then a choice between variants."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from kgner.errors import KgnerError
from kgner.experiments.plan import Arm, Plan, filter_shared_settings, find_noise_floors
from kgner.experiments.study import Study


class Candidate(NamedTuple):
    """A variant at one grid point, and its mean F1 on the dev records."""

    arm: Arm
    dev_f1: float


def expand_grid(study: Study, plan: Plan) -> list[Arm]:
    """Return each arm of `plan` but the controls at each distinct point of `study.grid`."""
    points = [dict(zip(study.grid, row, strict=True)) for row in product(*study.grid.values())]
    arms = []
    for arm in plan.arms:
        if arm.name not in plan.controls.values():
            applicable = (filter_shared_settings(p, arm.variant, arm.config) for p in points)
            distinct = {repr(point): point for point in applicable}.values()
            arms += [_apply_grid_point(arm, point) for point in distinct]
    return arms


def select_plan(plan: Plan, candidates: Sequence[Candidate], test_all: bool) -> Plan:
    """Return the part of `plan` to test, with each variant at its best grid point.

    That is the best variant of each `across` block, or every variant if `test_all`, with its
    baseline and control. Ties go to the earlier candidate.
    """
    ascending = sorted(candidates, key=lambda candidate: -candidate.dev_f1)[::-1]
    points = {arm.name: arm.grid_point for arm, _ in ascending}
    chosen = set(points if test_all else {arm.block: arm.name for arm, _ in ascending}.values())
    points |= {control: points.get(name, {}) for name, control in plan.controls.items()}
    comparisons = [c for c in plan.comparisons if c.variant in chosen and c.kind != "noise floor"]
    tested = chosen | {comparison.baseline for comparison in comparisons}
    arms = [_apply_grid_point(a, points.get(a.name, {})) for a in plan.arms if a.name in tested]
    return Plan(arms, [*comparisons, *find_noise_floors(arms)])


def _apply_grid_point(arm: Arm, point: dict) -> Arm:
    try:
        return replace(arm, config=arm.config.replace(**point), grid_point=point)
    except KgnerError as error:
        raise KgnerError(f"[grid], variant {arm.name!r}: {error}") from None
