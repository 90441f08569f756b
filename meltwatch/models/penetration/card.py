"""The schema of a penetration model's `card.json`: everything except the networks' weights.

Field names are the keys of the stored format.
"""

from typing import Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from meltwatch.core.schema import StrictModel
from meltwatch.core.states import IDLE, OFFLINE, UNKNOWN
from meltwatch.models.penetration.ood.parameters import IdleTemplate, OodParameters

NetworkName = Literal["small", "full"]


class Preprocessing(StrictModel):
    """How a raw frame becomes a network input: crop to `roi`, then resize to `width` x `height`."""

    roi: tuple[int, int, PositiveInt, PositiveInt]
    """The region of interest: x, y, width and height, in pixels of the raw frame."""
    width: PositiveInt
    height: PositiveInt


class Prototypes(StrictModel):
    """The reference embeddings of a nearest-prototype classifier, as parallel lists."""

    labels: list[str]
    """Each prototype's class, or `idle`."""
    vectors: list[list[float]]
    limits: list[PositiveFloat]
    """For each prototype, the Euclidean distance above which a frame is `unknown`."""
    temperature: PositiveFloat
    """Divides the squared distances before the softmax. It is fitted to calibrate `p_ok`."""

    @model_validator(mode="after")
    def _validate_lengths(self) -> Self:
        if not len(self.labels) == len(self.vectors) == len(self.limits) > 0:
            raise ValueError(
                "labels, vectors and limits must have the same positive length, got "
                f"{len(self.labels)}, {len(self.vectors)} and {len(self.limits)}"
            )
        if len(lengths := {len(vector) for vector in self.vectors}) != 1:
            raise ValueError(f"all vectors must have the same length, got {sorted(lengths)}")
        return self


class TextureWindowParameters(StrictModel):
    """The distribution of good frames' textures: a version 1 model's `guard`."""

    centre: list[float]
    """The mean texture of good frames."""
    whitening: list[list[float]]
    """The norm of `(texture - centre) @ whitening` is the Mahalanobis distance."""
    limits: list[PositiveFloat] = Field(min_length=1)
    """Distance thresholds for the mean of 1, 2, ... frames. Their number is the window length."""

    @model_validator(mode="after")
    def _validate_whitening_shape(self) -> Self:
        size, row_lengths = len(self.centre), {len(row) for row in self.whitening}
        if row_lengths | {len(self.whitening)} != {size}:
            raise ValueError(
                f"whitening must have shape ({size}, {size}), got {len(self.whitening)} rows "
                f"with lengths {sorted(row_lengths)}"
            )
        return self


class NetworkCard(StrictModel):
    """The description of one ONNX file, and the parameters that map frames to states."""

    sha256: str | None
    """None, as is `prototypes`, for a model with a detector but no network."""
    architecture: str
    preprocessing: Preprocessing
    prototypes: Prototypes | None
    detector: OodParameters | None = None
    guard: TextureWindowParameters | None = None
    """Version 1 has this instead of `detector`."""
    idle_template: IdleTemplate | None = None
    """How a model with no network recognises an idle frame that is not dark."""

    @model_validator(mode="after")
    def _validate_components(self) -> Self:
        if (self.sha256 is None) != (self.prototypes is None):
            raise ValueError("sha256 and prototypes must both be set, or both be null")
        if (self.detector is None) == (self.guard is None):
            raise ValueError("exactly one of detector and guard must be set")
        if self.guard and not self.prototypes:
            raise ValueError("guard needs prototypes")
        return self


class DetectorValidation(StrictModel):
    """The detector's verdicts on good welds, each with parameters that were fitted without it."""

    held_out_weld_count: int
    """0 if there was only one good weld."""
    rejected_welds: list[str]
    """The held-out welds that did not meet the default limits."""
    excluded_welds: list[str]
    """Welds that were too unlike the others to be fitted. They are probably mislabelled."""


class Provenance(StrictModel):
    """The settings and the data that produced a model."""

    preset: str
    seed: int
    labelled_frames: int
    welds: dict[str, str] = Field(default={})
    """The name of each weld that `train` or `teach` read, by its content fingerprint."""
    credits: list[str] = Field(default=[])
    """Attributions for pretrained weights."""
    taught_from: str | None = None
    """For a model from `teach`, the identity of the model whose networks it reuses."""
    detector_validation: DetectorValidation | None = None
    """For a model with no network."""


class ModelCard(StrictModel):
    """The top-level object of `card.json`."""

    format: Literal["meltwatch-penetration"] = "meltwatch-penetration"
    version: Literal[1, 2] = 2
    classes: list[str]
    """The class names, excluding `idle`."""
    ok_classes: list[str] = Field(min_length=1)
    """The classes that count as good."""
    width: PositiveInt
    height: PositiveInt
    fps: PositiveFloat | None = None
    bit_depth: int = Field(default=8, ge=8, le=16)
    settings: dict[str, float | str] = Field(default={})
    """The camera settings of the training recordings."""
    simulated: bool
    dark_level: float = Field(ge=0, le=1)
    """A preprocessed image whose maximum is at most this fraction of full scale is idle."""
    networks: dict[NetworkName, NetworkCard] = Field(min_length=1)
    provenance: Provenance

    @property
    def has_network(self) -> bool:
        """False for a model that has only the out-of-distribution detector."""
        return any(network.sha256 for network in self.networks.values())

    @property
    def has_idle_prototype(self) -> bool:
        """Whether a frame above `dark_level` can be classified as idle."""
        return any(
            IDLE in network.prototypes.labels if network.prototypes else network.idle_template
            for network in self.networks.values()
        )

    @property
    def is_deviation_only(self) -> bool:
        """Whether the model knows no bad class, so that it rejects welds as `not_decidable`."""
        return set(self.ok_classes) == set(self.classes)

    @model_validator(mode="after")
    def _validate_classes(self) -> Self:
        if reserved_names := {IDLE, UNKNOWN, OFFLINE} & set(self.classes):
            raise ValueError(f"classes must not contain the states {sorted(reserved_names)}")
        if not set(self.ok_classes) <= set(self.classes):
            raise ValueError(
                f"ok_classes must be a subset of {self.classes}, got {self.ok_classes}"
            )
        return self

    @model_validator(mode="after")
    def _validate_networks(self) -> Self:
        for name, network in self.networks.items():
            roi = network.preprocessing.roi
            if network.prototypes:
                labels = network.prototypes.labels
            else:
                faults = network.detector.faults if network.detector else []
                labels = [*self.ok_classes, *(fault.label for fault in faults)]
            if set(labels) - {IDLE} != set(self.classes):
                raise ValueError(
                    f"the labels of networks.{name} must match the classes {self.classes}, "
                    f"got {labels}"
                )
            x, y, width, height = roi
            if min(x, y) < 0 or x + width > self.width or y + height > self.height:
                raise ValueError(
                    f"networks.{name}.preprocessing.roi {roi} extends outside the frame of "
                    f"{self.width}x{self.height}"
                )
        return self
