"""XGBoost: its parameters, its runs, calibration and SHAP."""
