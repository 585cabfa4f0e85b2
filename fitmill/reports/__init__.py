"""What a person sees: progress, leaderboards, charts and HTML."""
