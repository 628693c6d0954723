"""Message passing and sampling on graphs."""
