"""The regressions that PFC is compared with."""
