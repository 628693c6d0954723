"""3x3 depthwise convolutions of NCHW planes where they lie, for processors with mask registers.

Nothing is staged. One load takes the inputs of a row of the window for a whole vector of outputs, shuffles make the
taps from it, and padding is a lane that a mask leaves out. A table, the same for every plane, has the places and masks.
"""
