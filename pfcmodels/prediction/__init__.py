"""What a fit predicts with: feature steps, a reduction and a rule."""
