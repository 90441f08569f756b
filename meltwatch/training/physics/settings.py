"""Material constants and hyperparameters of the physics loss."""

from dataclasses import dataclass, field

SOURCE_SCALES = (0.25, 0.5, 1.0, 1.5, 2.0)


@dataclass(frozen=True)
class ThermalProperties:
    """Thermal constants, by default of steel, and the reference units derived from them.

    Dimensionless temperature is 0 at ambient and 1 at melting, and the time unit is length²/α, so
    the heat equation is ∂T/∂t = ∇²T + q.
    """

    diffusivity_mm2_s: float = 11.7
    heat_capacity_j_mm3_k: float = 4.7e-3
    """Volumetric heat capacity ρ·c_p, for 7,800 kg/m³ and 600 J/(kg·K). The paper gives neither."""
    ambient_temperature_c: float = 26.0
    melting_temperature_c: float = 1500.0
    reference_length_mm: float = 5.0

    @property
    def reference_time_s(self) -> float:
        return self.reference_length_mm**2 / self.diffusivity_mm2_s

    @property
    def reference_speed_mm_s(self) -> float:
        return self.reference_length_mm / self.reference_time_s

    @property
    def reference_power_w(self) -> float:
        conductivity_w_mm_k = self.diffusivity_mm2_s * self.heat_capacity_j_mm3_k
        temperature_range_k = self.melting_temperature_c - self.ambient_temperature_c
        return conductivity_w_mm_k * temperature_range_k * self.reference_length_mm


@dataclass(frozen=True)
class PhysicsSettings:
    """Hyperparameters of `PhysicsLoss`. Each boolean enables one component, for ablations."""

    point_count: int = 1000
    """Collocation points per frame, divided evenly between `source_scales`."""
    max_frames: int = 8
    """The loss is evaluated on the first `max_frames` frames of a batch."""
    source_scales: tuple[float, ...] = SOURCE_SCALES
    """Factors applied to every length of the heat sources."""
    conical_source: bool = True
    goldak_source: bool = True
    conduction_term: bool = True
    """Residual of the source-free heat equation, at points outside the source."""
    initial_condition: bool = True
    surface_condition: bool = True
    constant_field_penalty: bool = True
    latin_hypercube: bool = True
    """If false, collocation points are sampled uniformly."""
    learned_diffusivity: bool = True
    squeeze_excitation: bool = True
    adaptive_weights: bool = True
    absolute_log_variance: bool = False
    """Regularize the adaptive weights with the paper's |s| instead of s. They then barely adapt."""
    isotherm: bool = False
    """Not in the paper: fit the melting isotherm to the melt pool's outline in the image."""
    field_of_view_mm: float = 12.0
    """Physical length of the image's shorter side. Only the isotherm term uses it."""
    thermal_properties: ThermalProperties = field(default_factory=ThermalProperties)
