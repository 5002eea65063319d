"""Two specifications of the choices that paper 1 leaves open. Both run on the same code.

`CORRECTED`, the default, is what we recommend. `RECONSTRUCTED` is our inference of what the authors
did. It was selected by its fit to their Panel B, which depends on no unknown data generator.
"""

from dataclasses import dataclass

# Table 2's groups of services, and of tenure and expenditure.
Y_STAR_FEATURES = (
    "phone_service",
    "multiple_lines",
    "internet_service",
    "online_security",
    "online_backup",
    "device_protection",
    "tech_support",
    "streaming_tv",
    "streaming_movies",
    "tenure",
    "monthly_charges",
    "total_charges",
)


@dataclass(frozen=True)
class Specification:
    """The implementation choices that paper 1 leaves open.

    The defaults are the corrected specification. `RECONSTRUCTED` has the other value of each.

    Parameters
    ----------
    fewer_features : bool, default False
        Restrict Models 5 to 7 to the service, tenure and expenditure features of Table 2.
    balanced : bool, default False
        Fit Models 1 to 4 with balanced class weights.
    contract_flag : bool, default False
        Use the month-to-month indicator as a feature, even where it is the treatment.
    empty_arm : {"undefined", "zero"}, default "undefined"
        The response rate of an arm that has no customers.
    uplift_ranking : {"together", "by_arm"}, default "together"
        Whether Uplift@K takes the top K% of all customers, or of each arm separately.
    qini_scale : {"hindsight", "ideal"}, default "hindsight"
        The reference curve, whose Qini coefficient is 1.
    propensity_weights : bool, default True
        Weight by the propensity in the fits of Models 4 to 7, the Qini curve and Uplift@K.

    Examples
    --------
    >>> from steadylift.papers import RECONSTRUCTED, Specification
    >>> Specification().empty_arm, RECONSTRUCTED.empty_arm
    ('undefined', 'zero')
    """

    fewer_features: bool = False
    balanced: bool = False
    contract_flag: bool = False
    empty_arm: str = "undefined"
    uplift_ranking: str = "together"
    qini_scale: str = "hindsight"
    propensity_weights: bool = True


CORRECTED = Specification()
RECONSTRUCTED = Specification(
    fewer_features=True,
    balanced=True,
    contract_flag=True,
    empty_arm="zero",
    uplift_ranking="by_arm",
    qini_scale="ideal",
    propensity_weights=False,
)
