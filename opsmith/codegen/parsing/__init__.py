"""From the bytes of a spec file to typed entries, with every check that needs only one entry."""
