"""The lists' targets on real logs."""

import pandas as pd
import pytest

from fitmill.events import fit
from fitmill.events.followup import follow_up
from fitmill.events.settings import EventsData
from harness import as_raw


@pytest.mark.slow
def test_online_retail_is_well_ahead_of_each_customers_most_bought(real):
    lines = pd.read_csv(real / "events/online-retail/online-retail.csv.gz", parse_dates=["InvoiceDate"])
    is_late = lines["InvoiceDate"] > lines["InvoiceDate"].max() - pd.Timedelta(days=14)
    model = fit(lines[~is_late])
    found = follow_up(model, [as_raw(lines)], EventsData(), {})
    best = max(scores["ndcg_at_10"] for scores in found.baselines.values())
    assert model.repeats and best > 0.32 and found.metrics["ndcg_at_10"] > 1.15 * best
