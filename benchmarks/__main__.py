"""`python -m benchmarks [PART...]` prints Markdown tables."""

import os
import sys

from benchmarks import commands, fits, flows, lists, loans, query, serving, strain
from fitmill.core.environment import quiet_variables

USUAL = {
    "fits": fits.time_fits,
    "lists": fits.time_lists,
    "ratings-flow": flows.time_ratings_flow,
    "release": flows.time_beside_release,
    "loans-flow": flows.time_loans_flow,
    "one-loan": serving.time_one_loan,
    "one-list": serving.time_one_list,
    "under-load": strain.time_under_load,
    "awkward": strain.time_awkward_files,
    "commands": commands.time_commands,
}
PARTS = USUAL | {
    "accuracy": fits.compare_accuracy,
    "growth": flows.time_growth,
    "lists-accuracy": lists.compare_accuracy,
    "lists-weeks": lists.retrain_weekly,
    "events-growth": lists.time_growth,
    "loans-accuracy": loans.compare_accuracy,
    "loans-months": loans.retrain_monthly,
    "query": query.time_query,
}

os.environ.update(quiet_variables())
if unknown := set(sys.argv[1:]) - set(PARTS):
    sys.exit(f"There is no part {min(unknown)}. The parts are {', '.join(PARTS)}.")
for name in sys.argv[1:] or USUAL:
    PARTS[name]()
