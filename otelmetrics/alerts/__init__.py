"""What tells people and their monitoring about agents as it happens: alerts and Prometheus series."""
