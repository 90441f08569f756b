"""AM-PGNN: an attention-gated, physics-guided network with one sigmoid layer.

The paper's gate produces coefficients α in (0, 1) "given the input vector" x, in a form that it
does not state. This module reads it as α = sigmoid(gate_weights · x + gate_biases).

A particle swarm minimizes its loss, which penalizes partial derivatives of the wrong sign. Each
particle is a flat parameter vector. `signs` has one entry per input: 1 for increasing, -1 for
decreasing or 0 for unconstrained.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from meltwatch.models.depth.card import FloatArray
from meltwatch.training.depth.optimizers import run_particle_swarm
from meltwatch.training.depth.regressor import OnnxGraphBuilder

PARTICLE_COUNT = 100
MAX_BLOCK_ACTIVATIONS = 50_000
"""Particles are evaluated in blocks of this many activations, which fit in the CPU cache."""


class AmPgnnParameters(NamedTuple):
    """Views into particles. The shapes omit the leading particle axis."""

    hidden_biases: FloatArray
    output_weights: FloatArray
    gate_biases: FloatArray
    hidden_weights: FloatArray
    """(units, inputs)."""
    gate_weights: FloatArray
    """(coefficients, inputs). Without the gate, there are no coefficients."""


@dataclass(frozen=True)
class AmPgnnSettings:
    """Hyperparameters, by default the published ones. Without the gate this is the paper's PGNN."""

    hidden_unit_count: int = 22
    weight_penalty: float = 0.001
    sign_penalty: float = 0.06
    attention_gate: bool = True
    max_iterations: int = 1000

    def __str__(self) -> str:
        gate = "with a sigmoid reading of" if self.attention_gate else "without"
        return (
            f"AM-PGNN, {gate} the gate: "
            f"{self.hidden_unit_count} hidden units, weight penalty {self.weight_penalty:g}, "
            f"sign penalty {self.sign_penalty:g}"
        )

    def unpack_particles(self, particles: FloatArray, input_count: int) -> AmPgnnParameters:
        """Split `particles` (p, parameters)."""
        unit_count = self.hidden_unit_count
        biases, output_weights, rows = np.split(particles, [unit_count, 2 * unit_count], axis=1)
        rows = rows.reshape(len(particles), -1, input_count)
        hidden_weights, gate_weights = np.split(rows[:, 1:], [unit_count], axis=1)
        return AmPgnnParameters(biases, output_weights, rows[:, 0], hidden_weights, gate_weights)

    def initialize_particles(self, signs: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Return particles that satisfy `signs`. The paper does not specify the initialization.

        The sign penalty is piecewise constant, so an unconstrained random swarm stalls at twice
        the loss.
        """
        parameter_count = (self.hidden_unit_count + 1) * (len(signs) + 2) - 2
        parameter_count += self.attention_gate * len(signs) ** 2
        particles = rng.uniform(-1, 1, (PARTICLE_COUNT, parameter_count))
        biases, output_weights, gate_biases, weights, gate_weights = self.unpack_particles(
            particles, len(signs)
        )
        gates = np.ones_like(gate_biases)
        if self.attention_gate:
            gate_weights[:] = np.abs(gate_weights) * np.outer(signs, signs)
            gates = expit(gate_biases + gate_weights.sum(axis=2) / 2)  # At the ranges' centre.
        weights[:] = 4 * np.where(signs == 0, weights, np.abs(weights) * signs)
        output_weights[:] = 0.2 * np.abs(output_weights)
        # The sigmoids' inflection points lie in [0, 1], shifted by up to 2.5 towards greater depth.
        centres = rng.random(weights.shape) + rng.uniform(0, 2.5, (PARTICLE_COUNT, 1, 1)) * signs
        biases[:] = -np.sum(weights * gates[:, None] * centres, axis=2)
        return particles

    def compute_losses(
        self, inputs: FloatArray, targets: FloatArray, signs: FloatArray, particles: FloatArray
    ) -> FloatArray:
        """Return the AM-PGNN paper's loss (p,) of each of `particles` (p, parameters).

        loss = Σ error² + weight_penalty · Σ weight² + sign_penalty · (wrong-sign derivative count)

        `inputs` (rows, inputs) and `targets` (rows,) are min-max scaled.
        """
        parameters = self.unpack_particles(particles.astype(np.float32), len(signs))
        penalized = (parameters.hidden_weights, parameters.gate_weights, parameters.output_weights)
        losses = np.zeros(len(particles))
        for weights in penalized:
            losses += self.weight_penalty * np.sum(weights.reshape(len(losses), -1) ** 2, axis=1)
        columns = np.ascontiguousarray(inputs.T, np.float32)
        block_size = max(1, MAX_BLOCK_ACTIVATIONS // (self.hidden_unit_count * len(inputs)))
        for start in range(0, len(particles), block_size):
            block = slice(start, start + block_size)
            outputs, slopes = self._predict_with_slopes(
                AmPgnnParameters(*(array[block] for array in parameters)), columns
            )
            losses[block] += np.sum((outputs - targets) ** 2, axis=1)
            violation_counts = np.sum(slopes * signs[:, None] < 0, axis=(1, 2))
            losses[block] += self.sign_penalty * violation_counts
        return losses

    def _predict_with_slopes(
        self, parameters: AmPgnnParameters, columns: NDArray[np.floating]
    ) -> tuple[FloatArray, FloatArray]:
        """Return the outputs (p, rows) for `columns` (inputs, rows), and 4 times their derivatives.

        The derivatives (p, inputs, rows) are in the original inputs, through the gate.
        """
        biases, output_weights, gate_biases, weights, gate_weights = parameters
        # σ(u) = (1 + t) / 2 and σ'(u) = (1 − t²) / 4 with t = tanh(u / 2), which is much faster.
        gated_columns = columns
        if self.attention_gate:
            gates = (1 + np.tanh((gate_weights @ columns + gate_biases[..., None]) / 2)) / 2
            gated_columns = gates * columns
        tanh = np.tanh((weights / 2) @ gated_columns + biases[..., None] / 2)
        outputs = ((output_weights[:, None] @ tanh)[:, 0] + output_weights.sum(1)[:, None]) / 2
        slopes = (weights * output_weights[..., None]).mT @ (1 - tanh * tanh)
        if self.attention_gate:
            slopes = slopes * gates + gate_weights.mT @ (slopes * gated_columns * (1 - gates))
        return outputs, slopes


@dataclass(frozen=True)
class AmPgnnRegressor:
    """The best particle, with the min-max scaling of its inputs and its output."""

    parameters: AmPgnnParameters
    input_min: FloatArray
    input_scale: FloatArray
    depth_min: float
    depth_range: float
    training_settings: FloatArray
    loss_curves: dict[str, list[float]]

    @property
    def attention_weights(self) -> FloatArray:
        """The mean coefficients over the training rows, normalized."""
        gates = self._compute_gates(self._scale_inputs(self.training_settings))
        mean_gates: FloatArray = gates.mean(axis=0)
        return mean_gates / float(mean_gates.sum())

    def predict(self, settings: FloatArray) -> FloatArray:
        biases, output_weights, _, weights, _ = self.parameters
        inputs = self._scale_inputs(settings)
        hidden = expit((self._compute_gates(inputs) * inputs) @ weights.T + biases)
        depths: FloatArray = hidden @ output_weights * self.depth_range + self.depth_min
        return depths

    def to_onnx(self) -> bytes:
        biases, output_weights, gate_biases, weights, gate_weights = self.parameters
        graph = OnnxGraphBuilder(len(self.input_min))
        inputs = graph.add_node("Clip", "settings", -1e100, 1e100)  # Prevents inf − inf = NaN.
        inputs = graph.add_node("Sub", inputs, self.input_min)
        inputs = graph.add_node("Mul", inputs, self.input_scale)
        if gate_weights.size:
            logits = graph.add_node("Gemm", inputs, gate_weights.T, gate_biases)
            inputs = graph.add_node("Mul", graph.add_node("Sigmoid", logits), inputs)
        hidden = graph.add_node("Sigmoid", graph.add_node("Gemm", inputs, weights.T, biases))
        output = graph.add_node("MatMul", hidden, output_weights * self.depth_range)
        graph.add_node("Add", output, self.depth_min)
        return graph.to_bytes()

    def _scale_inputs(self, settings: FloatArray) -> FloatArray:
        return (settings - self.input_min) * self.input_scale

    def _compute_gates(self, inputs: FloatArray) -> FloatArray:
        if not self.parameters.gate_weights.size:
            return np.ones_like(inputs)
        logits = inputs @ self.parameters.gate_weights.T + self.parameters.gate_biases
        gates: FloatArray = expit(logits)
        return gates


def fit_am_pgnn(
    settings: FloatArray,
    depths: FloatArray,
    signs: FloatArray,
    hyperparameters: AmPgnnSettings,
    seed: int = 0,
) -> AmPgnnRegressor:
    """Fit the network to `settings` (rows, inputs) and `depths` (rows,)."""
    input_min, input_range = settings.min(axis=0), np.ptp(settings, axis=0)
    input_range[input_range == 0] = np.inf
    depth_min, depth_range = float(depths.min()), float(np.ptp(depths)) or 1.0
    inputs, targets = (settings - input_min) / input_range, (depths - depth_min) / depth_range
    rng = np.random.default_rng(seed)
    best_particle, loss_history = run_particle_swarm(
        partial(hyperparameters.compute_losses, inputs, targets, signs),
        hyperparameters.initialize_particles(signs, rng),
        hyperparameters.max_iterations,
        rng,
    )
    parameters = hyperparameters.unpack_particles(best_particle[None], len(signs))
    return AmPgnnRegressor(
        parameters=AmPgnnParameters(*(array[0] for array in parameters)),
        input_min=input_min,
        input_scale=1 / input_range,
        depth_min=depth_min,
        depth_range=depth_range,
        training_settings=settings,
        loss_curves={"best particle": loss_history},
    )
