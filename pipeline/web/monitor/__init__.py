"""The whole pipeline's view, built from the metrics topic: dashboard, Prometheus and `status`."""
