"""A Scan and a bundle to labels, slice by slice. On the CPU, nothing here imports torch."""
