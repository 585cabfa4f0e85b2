"""What runs flows: servers, deployments, schedules, the worker, recovery and the step decorator."""
