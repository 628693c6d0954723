"""What a plan is made of: an author's marked functions, buffers, and the steps that launch them."""
