"""The geometry of sliding windows, which convolution and pooling share. There are no ops here."""
