"""Op libraries: where their files are, which functions they define, and whether those fit the specs."""
