"""The steps that a backtest adds to those of training."""
