"""Programs as text, and as drawings."""
