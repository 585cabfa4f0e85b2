"""`fitmill serve`: a registered model over HTTP, in MLflow's protocol but without MLflow."""
