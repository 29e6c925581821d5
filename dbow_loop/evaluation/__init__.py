"""Truth, metrics, the report and tuning."""
