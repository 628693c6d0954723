"""What op authors import."""
