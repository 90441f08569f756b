"""An attention-gated network that is monotone by construction, for scaled inputs x.

    f(x) = bias + x · skip_weights + activation((gate ∘ x) · hidden_weights + hidden_biases)
           · output_weights

Every activation is increasing, and the weights on the paths from a constrained input are
non-negative, so f is non-decreasing in that input. With non-negative weights, convex activations
alone give only convex functions (Sartor et al., ICML 2025), so the hidden units alternate between
convex, concave and sigmoid. The depth is a positive, increasing link function of f.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from meltwatch.models.depth.card import FloatArray

LinkFunction = Literal["exponential", "square"]
HIDDEN_UNIT_COUNT = 24
IS_SIGMOID_UNIT = np.arange(HIDDEN_UNIT_COUNT) % 3 == 2
REFLECTION_SIGNS = np.where(np.arange(HIDDEN_UNIT_COUNT) % 3 == 1, -1.0, 1.0)
"""-1 for the concave units, whose activation is −softplus(−u)."""
MAX_EXPONENT = 30.0


class NetworkParameters(NamedTuple):
    """Views into a flat parameter vector θ, in storage order."""

    bias: FloatArray
    skip_weights: FloatArray
    output_weights: FloatArray
    hidden_biases: FloatArray
    gate_logits: FloatArray
    hidden_weights: FloatArray
    """(gated inputs, hidden units)."""

    def to_vector(self) -> FloatArray:
        return np.concatenate([array.ravel() for array in self])

    def compute_gate(self) -> FloatArray:
        """Return the softmax of `gate_logits`."""
        exponentials: FloatArray = np.exp(self.gate_logits - self.gate_logits.max())
        return exponentials / float(exponentials.sum())

    def compute_gated_weights(self) -> FloatArray:
        """Return `hidden_weights` times the gate, scaled so that a uniform gate is the identity."""
        return len(self.gate_logits) * self.compute_gate()[:, None] * self.hidden_weights


@dataclass(frozen=True)
class MonotoneNetwork:
    """A network's architecture. Its methods take the flat parameter vector `theta`."""

    input_count: int
    gated_columns: NDArray[np.intp]
    """The inputs of the hidden layer. The linear skip connection receives all inputs."""
    link_function: LinkFunction

    def unpack_parameters(self, theta: FloatArray) -> NetworkParameters:
        skip_end = 1 + self.input_count
        output_end = skip_end + HIDDEN_UNIT_COUNT
        bias_end = output_end + HIDDEN_UNIT_COUNT
        logit_end = bias_end + len(self.gated_columns)
        return NetworkParameters(
            theta[:1],
            theta[1:skip_end],
            theta[skip_end:output_end],
            theta[output_end:bias_end],
            theta[bias_end:logit_end],
            theta[logit_end:].reshape(-1, HIDDEN_UNIT_COUNT),
        )

    def predict_depth(self, theta: FloatArray, inputs: FloatArray) -> FloatArray:
        """Map scaled `inputs` (rows, input_count) to relative depths (rows,)."""
        output, _, _ = self._run_forward_pass(self.unpack_parameters(theta), inputs)
        return self._apply_link(output)[0]

    def predict_with_jacobian(
        self, theta: FloatArray, inputs: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the depths (rows,) and their Jacobian (rows, parameters) in `theta`."""
        parameters = self.unpack_parameters(theta)
        output, hidden, sigmoid = self._run_forward_pass(parameters, inputs)
        activation_slope = np.where(IS_SIGMOID_UNIT, 2 * sigmoid * (1 - sigmoid), sigmoid)
        bias_grad = activation_slope * parameters.output_weights
        gate = parameters.compute_gate()
        gated_inputs = inputs[:, self.gated_columns] * gate * len(gate)
        log_gate_grad = (bias_grad @ parameters.hidden_weights.T) * gated_inputs
        logit_grad = log_gate_grad - log_gate_grad.sum(axis=1, keepdims=True) * gate
        weight_grad = (gated_inputs[:, :, None] * bias_grad[:, None, :]).reshape(len(inputs), -1)
        blocks = [np.ones((len(inputs), 1)), inputs, hidden, bias_grad, logit_grad, weight_grad]
        depth, link_slope = self._apply_link(output)
        return depth, np.hstack(blocks) * link_slope[:, None]

    def _run_forward_pass(
        self, parameters: NetworkParameters, inputs: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return f, the hidden activations, and the sigmoid of the pre-activations."""
        weighted_inputs = inputs[:, self.gated_columns] @ parameters.compute_gated_weights()
        pre_activation = (weighted_inputs + parameters.hidden_biases) * REFLECTION_SIGNS
        sigmoid = expit(pre_activation)
        softplus = REFLECTION_SIGNS * _apply_softplus(pre_activation)
        hidden = np.where(IS_SIGMOID_UNIT, 2 * sigmoid, softplus)
        linear_term = parameters.bias + inputs @ parameters.skip_weights
        return linear_term + hidden @ parameters.output_weights, hidden, sigmoid

    def _apply_link(self, output: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the depth and its derivative in f. Both links approximate 1 + f near f = 0.

        The exponential link suits a power law, and the square link an ablation threshold.
        """
        if self.link_function == "exponential":
            depth = np.exp(np.minimum(output, MAX_EXPONENT))
            return depth, depth
        root = _apply_softplus(2 * output + 4) / 4
        return root**2, root * expit(2 * output + 4)


def _apply_softplus(values: FloatArray) -> FloatArray:
    result: FloatArray = np.maximum(values, 0) + np.log1p(np.exp(-np.abs(values)))
    return result
