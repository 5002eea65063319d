"""Simulated trials in which the offer works on customers under 40."""

import html
import re

import numpy as np
import pandas as pd

from steadylift import plan

PLAN_OPTIONS = {"treatment": "arm", "outcome": "stayed", "value": 100, "cost": 10, "workers": 1}


def make_customers(random, row_count, first_id=0):
    ids = [f"C{number}" for number in first_id + random.permutation(row_count)]
    return pd.DataFrame({"customer_id": ids, "age": random.integers(18, 80, row_count)})


def compute_age_effect(customers):
    return 0.3 * (customers["age"] < 40).to_numpy()


def make_trial(random, customers, effect=compute_age_effect, base_rate=0.6, treated_share=0.5):
    effect = effect(customers) if callable(effect) else effect
    treated = random.random(len(customers)) < treated_share
    stayed = random.random(len(customers)) < base_rate + treated * effect
    return customers.assign(arm=np.where(treated, "offer", "control"), stayed=1 * stayed)


def run_plan(trial, **options):
    return plan(trial, **PLAN_OPTIONS | options)


def add_outcome(random, targets, customers):
    probability = 0.6 + compute_age_effect(customers) * targets["contact"].to_numpy()
    return targets.assign(stayed=1 * (random.random(len(targets)) < probability))


def extract_text(page):
    body = page.partition("<body>")[2]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())
