"""From raw tables to labelled, split and encoded loans."""
