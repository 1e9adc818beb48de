"""Long runs that try to lose or damage data."""
