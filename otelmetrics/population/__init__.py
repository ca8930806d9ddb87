"""What many sessions show together: consistency, outcomes, drift and the report."""
