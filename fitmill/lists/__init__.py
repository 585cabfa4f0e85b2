"""Top-N lists from who did what."""
