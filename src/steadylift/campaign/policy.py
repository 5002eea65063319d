"""A fitted targeting policy, and `policy.json`, the file that stores it."""

import hashlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from steadylift.arrays import FloatArray, IntArray
from steadylift.campaign.constraints import ScoredCustomers, allocate_offers, allocate_single_offer
from steadylift.campaign.drift import ColumnProfile
from steadylift.campaign.economics import Economics
from steadylift.campaign.forecast import ProfitForecast
from steadylift.campaign.pilot import TableSchema
from steadylift.campaign.sql import render_segments_sql
from steadylift.campaign.sql_hints import ImportHints
from steadylift.errors import InputError
from steadylift.learner.terms import EffectModel
from steadylift.stats.allocation import NO_OFFER
from steadylift.stats.surrogate_tree import Node

FORMAT_VERSION = 3
LAUNCH_VERDICTS = ("target", "everyone")


class _StoredPolicy(BaseModel):
    """The contents of `policy.json`, after any migration."""

    model_config = ConfigDict(defer_build=True)

    verdict: str
    offer: int | None
    terms: Economics
    layout: TableSchema
    promise: ProfitForecast | None
    rules: Node
    profiles: dict[str, ColumnProfile]
    score_profile: ColumnProfile
    models: list[dict[str, Any]]
    better_baseline: str | None = None


@dataclass(frozen=True)
class Policy:
    """All that `score` and `review` need of a plan."""

    schema: TableSchema
    economics: Economics
    verdict: str
    offer: int | None  # For the verdict `everyone`.
    models: list[EffectModel]  # One for each offer.
    rules: Node
    profiles: dict[str, ColumnProfile]  # Of the pilot's features, values and costs.
    score_profile: ColumnProfile
    forecast: ProfitForecast | None  # None without a launch.
    better_baseline: str | None = None  # A current rule that the plan recommends in its place.
    # Its lists may have no stamp, and it hashes customers otherwise, which decides its holdouts.
    is_format_1: bool = False

    @property
    def name(self) -> str:
        """Six characters by which a list or a review says which plan it belongs to."""
        economics = self.economics
        prices = [*economics.costs, *economics.incentives]
        numbers = [
            economics.value,
            *(price for price in prices if not isinstance(price, str)),
            *economics.min_group_share.values(),
            *economics.max_group_share.values(),
            economics.max_share,
            economics.budget or 0,
            economics.holdout,
            economics.seed,
            *(model.intercept for model in self.models),
        ]
        for model in self.models:
            numbers.extend(model.coefficients)
        return hashlib.sha256(np.array(numbers, dtype="<f8").tobytes()).hexdigest()[:6]

    def assign_offers(
        self, customers: ScoredCustomers, previous_status: FloatArray | None = None
    ) -> IntArray:
        """Return each customer's offer, or `NO_OFFER`."""
        if self.verdict == "target":
            return allocate_offers(customers, self.economics, previous_status)
        if self.offer is not None:
            return allocate_single_offer(self.offer, customers, self.economics)
        return np.full(len(customers.keys), NO_OFFER)

    def render_sql(
        self, holdout_ids: Iterable[str] | None, hints: ImportHints | None = None
    ) -> str:
        schema = self.schema
        features = {feature.name: feature for feature in schema.features}
        return render_segments_sql(
            self.rules, features, schema.id, holdout_ids, schema.eligible, hints
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "verdict": self.verdict,
            "offer": self.offer,
            "better_baseline": self.better_baseline,
            "terms": asdict(self.economics),
            "layout": asdict(self.schema),
            "promise": asdict(self.forecast) if self.forecast else None,
            "rules": asdict(self.rules),
            "profiles": {name: asdict(profile) for name, profile in self.profiles.items()},
            "score_profile": asdict(self.score_profile),
            "models": [model.to_dict() for model in self.models],
        }

    @classmethod
    def from_dict(cls, contents: dict[str, Any]) -> Self:
        """Validate the contents of a `policy.json` of any format."""
        version = contents["format_version"]
        if version not in range(1, FORMAT_VERSION + 1):
            raise InputError(f"This plan has format {version}. Upgrade Steadylift to read it.")
        if version == 1:
            contents = _migrate_format_1(contents)
        stored = _StoredPolicy.model_validate(contents)
        return cls(
            schema=stored.layout,
            economics=stored.terms,
            verdict=stored.verdict,
            offer=stored.offer,
            models=[EffectModel.from_dict(model) for model in stored.models],
            rules=stored.rules,
            profiles=stored.profiles,
            score_profile=stored.score_profile,
            forecast=stored.promise,
            better_baseline=stored.better_baseline,
            is_format_1=version == 1,
        )


def _migrate_format_1(contents: dict[str, Any]) -> dict[str, Any]:
    if not contents["promise"]:
        return contents
    value_profile = contents["profiles"].get(contents["layout"]["value_column"])
    median_value = None
    if value_profile and value_profile["cuts"]:
        median_value = float(np.median(value_profile["cuts"]))
    return contents | {"promise": ProfitForecast.from_format_1(contents["promise"], median_value)}
