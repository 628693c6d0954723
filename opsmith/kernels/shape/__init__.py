"""Views, slices and joins."""
