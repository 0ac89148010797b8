"""Principal fitted components: X | y ~ N(μ + Γβf(y), Δ)."""
