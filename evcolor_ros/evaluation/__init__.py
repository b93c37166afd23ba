"""Scores of synthesis on withheld frames, beside the baselines."""
