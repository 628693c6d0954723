"""The ops of object detection and optical flow."""
