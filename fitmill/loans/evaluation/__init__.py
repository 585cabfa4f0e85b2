"""How good a loan model is, and whether its applicants have drifted."""
