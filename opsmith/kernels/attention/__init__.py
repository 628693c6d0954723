"""Attention whose memory is linear in the length: by tiles on the CPU, and else by chunks of queries."""
