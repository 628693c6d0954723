"""Real architectures, beside what people would pick for them. A module here may have a function `cases`."""
