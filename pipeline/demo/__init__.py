"""The real agents on the embedded broker, with simulated producers and a simulated annotator."""
