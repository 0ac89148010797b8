"""The kernel, which has a weight for each coordinate in each of its three parts:

k(x, x′) = 1 + Σ aⱼzⱼzⱼ′ + Σ bⱼcⱼ·cⱼ′ + h·exp(−Σ lⱼ(uⱼ − uⱼ′)²/2),

where z, c and u are the straight, curve and joint inputs of x. The parts are linear, additive,
and a Gaussian kernel in which the predictors interact.
"""

from typing import Self

import numpy as np

from ...numerics.record import Array, Record
from .coordinates import Coordinates, Inputs


class Kernel(Record):
    straight: Array
    curves: Array
    joint: Array
    height: float
    noise: float
    """The variance of the basis about its mean given x, which is the ridge penalty."""

    @classmethod
    def from_logarithms(cls, values: Array, inputs: Inputs) -> Self:
        """From the logarithms of the fields, in their order."""
        ends = np.cumsum([own.shape[1] for own in inputs])
        straight, curves, joint, (height, noise) = np.split(np.exp(values), ends)
        # The floor keeps the kernel matrix invertible when the response has no noise.
        return cls(straight, curves, joint, float(height), float(noise) + 1e-9)

    def weighted(self, inputs: Inputs) -> Inputs:
        """The inputs times the square roots of their weights."""
        return Inputs(
            inputs.straight * np.sqrt(self.straight),
            inputs.curves * np.sqrt(self.curves)[:, None],
            inputs.joint * np.sqrt(self.joint),
        )

    def bumps(self, a: Array, b: Array) -> Array:
        """The joint part, between two sets of weighted joint inputs."""
        exponent = a @ b.T
        exponent -= np.square(a).sum(axis=1, keepdims=True) / 2
        exponent -= np.square(b).sum(axis=1) / 2 - np.log(self.height)
        # Subnormal results make every later product many times slower.
        return np.exp(exponent.clip(-100, np.log(self.height), out=exponent), out=exponent)

    def between(self, a: Inputs, b: Inputs) -> Array:
        """The whole kernel, between two sets of weighted inputs."""
        values = self.bumps(a.joint, b.joint)
        values += explicit(a) @ explicit(b).T
        return values


def explicit(inputs: Inputs) -> Array:
    """The features whose products are the constant, linear and additive parts."""
    n, count, waves = inputs.curves.shape
    return np.hstack([np.ones((n, 1)), inputs.straight, inputs.curves.reshape(n, count * waves)])


class Surface(Record):
    """Σᵢ αᵢk(x, xᵢ) over landmark rows i. Only the joint part needs those rows to be kept."""

    coordinates: Coordinates
    kernel: Kernel
    coefficients: Array
    """Of the explicit features."""
    landmarks: Array
    """Their weighted joint inputs."""
    duals: Array
    """α."""

    @classmethod
    def through(
        cls, coordinates: Coordinates, kernel: Kernel, landmarks: Inputs, duals: Array
    ) -> Self:
        coefficients = explicit(landmarks).T @ duals
        if landmarks.joint.size:
            return cls(coordinates, kernel, coefficients, landmarks.joint, duals)
        # With no joint inputs every landmark's bump is the same constant.
        return cls(coordinates, kernel, coefficients, np.empty((1, 0)), duals.sum(axis=0)[None])

    def scores(self, x: Array) -> Array:
        """Curves and bumps die out beyond the training range, so a secant takes over there."""
        scores, (rows, edge, inner, factors) = self._values(x), self.coordinates.anchors(x)
        if len(rows):
            at_edge = self._values(edge)
            scores[rows] = at_edge + factors[:, None] * (at_edge - self._values(inner))
        return scores

    def _values(self, x: Array) -> Array:
        inputs = self.kernel.weighted(self.coordinates(x))
        bumps = self.kernel.bumps(inputs.joint, self.landmarks)
        return explicit(inputs) @ self.coefficients + bumps @ self.duals

    def gradients(self, x: Array, mixtures: Array) -> Array:
        """For each row i, the gradient in x of scores(x)·mixtures[i]."""
        inputs = self.kernel.weighted(self.coordinates(x))
        # A bump at v has gradient (v − u) times its height.
        heights = self.kernel.bumps(inputs.joint, self.landmarks) * (mixtures @ self.duals.T)
        joint = heights @ self.landmarks - heights.sum(axis=1, keepdims=True) * inputs.joint
        straight, curves = np.hsplit(mixtures @ self.coefficients[1:].T, [inputs.straight.shape[1]])
        gradients = Inputs(straight, curves.reshape(inputs.curves.shape), joint)
        return self.coordinates.pull_back(x, self.kernel.weighted(gradients))
