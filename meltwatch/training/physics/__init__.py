"""SimPhysNet's physics-informed loss: the heat equation's residual on a predicted temperature.

Quantities are dimensionless (see `settings.ThermalProperties`) unless their name has a unit.
Coordinates move with the beam: a point is (ξ, y, z), with ξ = x − v·t along the direction of
travel, y across the seam and z into the plate. In tensor shapes, n is the number of frames and p
the number of collocation points per frame.
"""
