"""Out-of-distribution (OOD) detection over time, from a weld's own frames."""
