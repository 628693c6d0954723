"""Products with weights that are packed once and kept. Linear layers and convolutions share them."""
