"""What a model is called, and what its calls cost."""
