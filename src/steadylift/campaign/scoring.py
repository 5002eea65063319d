"""Applying a policy's models to a customer table, a chunk of rows at a time."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steadylift.arrays import HashArray, IntArray
from steadylift.campaign.constraints import ScoredCustomers
from steadylift.campaign.customers import CustomerData
from steadylift.campaign.economics import compute_gain_and_spend
from steadylift.campaign.policy import Policy
from steadylift.campaign.reasons import find_reasons
from steadylift.campaign.shift import CustomerSample, select_sample_rows
from steadylift.hashing import hash_integers, hash_rows, hash_strings
from steadylift.io.cells import to_text
from steadylift.io.features import read_features
from steadylift.io.ids import disambiguate_duplicate_hashes, read_ids, require_unique_ids

CHUNK_SIZE = 200_000
THREAD_COUNT = 2  # More would only wait for the interpreter lock.
SCORE_DRIFT_KEY = "the scores"


@dataclass(frozen=True)
class ScoredTable:
    """All that is needed of a customer table, which can then be freed."""

    ids: pd.Series  # As written, or else the row's number.
    id_hashes: HashArray
    customers: ScoredCustomers  # Without an ID, their keys are hashes of their features.
    effect: NDArray[np.float32]  # This and `reasons` have a column for each offer.
    reasons: NDArray[np.uint32]
    segment: NDArray[np.int8]
    clusters: pd.Series | None
    content_hash: int  # Of the whole table, in any row order.
    drift: dict[str, float]  # The population stability index of each column.
    sample: CustomerSample
    notices: tuple[str, ...]


class _ChunkScorer:
    """Fills preallocated arrays, so that memory holds the features of only a few chunks."""

    def __init__(self, policy: Policy, customers: CustomerData) -> None:
        self.policy = policy
        self.table = customers.table
        self.accounts = customers.accounts
        row_count = len(self.table.cells)
        shape = (row_count, len(policy.models))
        self.gain = np.empty(shape)
        self.spend = np.empty(shape)
        self.effect = np.empty(shape, np.float32)
        self.reasons = np.empty(shape, np.uint32)
        self.segment = np.empty(row_count, np.int8)
        self.feature_hashes = np.empty(row_count, np.uint64)
        self.id_hashes = np.empty(row_count, np.uint64)

    def score_chunk(self, start: int) -> dict[str, IntArray]:
        """Score the rows from `start`, and return their counts in the bins of each profile."""
        policy = self.policy
        schema = policy.schema
        rows = slice(start, start + CHUNK_SIZE)
        cells = self.table.cells.iloc[rows]
        features = read_features(schema.features, cells, self.table.decimal)
        accounts = self.accounts.take(rows)

        effect = np.empty((len(cells), len(policy.models)))
        treated_outcome = np.empty_like(effect)
        for offer, model in enumerate(policy.models):
            codes = model.encode(features)
            effect[:, offer], treated_outcome[:, offer] = model.predict_binned(codes)
            self.reasons[rows, offer] = find_reasons(policy, offer, codes, accounts)
        self.gain[rows], self.spend[rows] = compute_gain_and_spend(
            policy.economics, accounts, effect, treated_outcome
        )
        self.effect[rows] = effect
        self.segment[rows] = policy.rules.assign_segments(features)
        self.feature_hashes[rows] = self._hash_features(features)
        ids = cells[schema.id] if schema.id else cells.index.to_series()
        self.id_hashes[rows] = read_ids(ids)[1]

        columns = accounts.get_columns(schema, policy.economics) | dict(features.items())
        counts = {name: profile.count(columns[name]) for name, profile in policy.profiles.items()}
        counts[SCORE_DRIFT_KEY] = policy.score_profile.count(pd.Series(self.gain[rows].max(axis=1)))
        return counts

    def _hash_features(self, features: pd.DataFrame) -> HashArray:
        if self.policy.is_format_1:
            return hash_rows(features)
        # In single precision, a number is the same from any program that has saved it.
        single_precision = dict.fromkeys(features.select_dtypes(float), np.float32)
        with np.errstate(over="ignore"):
            return hash_rows(features.astype(single_precision))


def score_customers(policy: Policy, customers: CustomerData) -> ScoredTable:
    """Predict each offer's effect, gain and cost for every customer, and measure drift."""
    schema = policy.schema
    table = customers.table
    scorer = _ChunkScorer(policy, customers)
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        chunk_counts = list(pool.map(scorer.score_chunk, range(0, len(table.cells), CHUNK_SIZE)))
    profiles = policy.profiles | {SCORE_DRIFT_KEY: policy.score_profile}
    drift = {
        name: profile.compute_psi(np.sum([counts[name] for counts in chunk_counts], axis=0))
        for name, profile in profiles.items()
    }

    row_hashes = scorer.feature_hashes
    if schema.id:
        ids = table.cells[schema.id]
        if ids.dtype != "str":
            ids = to_text(ids)
        keys = require_unique_ids(ids, scorer.id_hashes)
        if policy.is_format_1:
            keys = hash_strings(ids)
        row_hashes ^= scorer.id_hashes
    else:
        ids = table.cells.index.to_series()
        keys = disambiguate_duplicate_hashes(row_hashes)

    return ScoredTable(
        ids=ids.reset_index(drop=True),
        id_hashes=scorer.id_hashes,
        customers=ScoredCustomers(scorer.gain, scorer.spend, keys, customers.accounts),
        effect=scorer.effect,
        reasons=scorer.reasons,
        segment=scorer.segment,
        clusters=table.cells[schema.cluster].reset_index(drop=True) if schema.cluster else None,
        content_hash=int(hash_integers(row_hashes).sum()),
        drift=drift,
        sample=_draw_sample(policy, customers, keys),
        notices=table.notices,
    )


def _draw_sample(policy: Policy, customers: CustomerData, keys: HashArray) -> CustomerSample:
    table = customers.table
    rows = select_sample_rows(keys)
    return CustomerSample(
        title=table.title,
        features=read_features(policy.schema.features, table.cells.iloc[rows], table.decimal),
        accounts=customers.accounts.take(rows),
        keys=keys[rows],
        share=len(rows) / len(keys),
    )
