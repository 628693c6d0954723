"""Random distributions, sampling and dropout."""
