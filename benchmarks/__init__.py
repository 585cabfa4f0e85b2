"""fitmill beside its peers, in one run and on the same rows. `make bench` runs it."""
