"""Derivatives from a function's values alone."""

import numpy as np


def extrapolated_derivatives(function, point, steps):
    """The gradient and Hessian by central differences, with Richardson's extrapolation."""

    def at(steps):
        moves = np.diag(steps)
        gradient = [(function(point + a) - function(point - a)) / 2 for a in moves]
        hessian = [
            [
                sum(s * t * function(point + s * a + t * b) for s in (1, -1) for t in (1, -1)) / 4
                for a in moves
            ]
            for b in moves
        ]
        return np.vstack([gradient / steps, hessian / np.outer(steps, steps)])

    found = (4 * at(steps / 2) - at(steps)) / 3
    return found[0], found[1:]
