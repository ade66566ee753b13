"""The parts of a space that no trial has come near. Shapes: N rows, D parameters.

A model that has found one optimum can be sure, and wrong, that there is no other, so this asks no model.
"""

import numpy as np
from scipy.spatial.distance import cdist

PROBES = 512
RADIUS = 0.18
"""How far a trial speaks for its surroundings, as a share of each parameter's range."""
SMALLEST = 0.025
"""A smaller share of the space is not worth a trial."""


def largest_holes(probes: np.ndarray, tried: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """`count` of the evenly spread `probes`, and the share of the space that each is the first to speak for.

    With more than three parameters those shares are zero: no single trial could then hope to find a narrow peak.
    """
    places = np.nan_to_num(probes, nan=0.5)
    unseen = cdist(places, np.nan_to_num(tried, nan=0.5)).min(axis=1) > RADIUS
    near = (cdist(places, places) < RADIUS) & ~np.eye(len(places), dtype=bool)
    chosen, shares = [], []
    for _ in range(count):
        covered = (near & unseen).mean(axis=1) * unseen
        chosen.append(best := covered.argmax())
        shares.append(covered[best] * (covered[best] >= SMALLEST))
        unseen &= ~near[best]
        unseen[best] = False
    return probes[chosen], np.array(shares)
