"""Power of a two-sided test at the 5% level, under the normal approximation."""

POWER = 0.8
Z_ALPHA = 1.96  # The standard normal quantile at 0.975.
Z_POWER = 0.84  # The standard normal quantile at POWER.
# The minimum detectable effect, in standard errors.
DETECTABLE_Z_SCORE = Z_ALPHA + Z_POWER
