"""Reading images between their pixels: interpolation to another size, and sampling at the points of a grid."""
