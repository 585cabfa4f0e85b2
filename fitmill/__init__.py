"""From a ratings file or a loan file to a model that you can trust and retrain every week."""

__version__ = "0.1.0"
