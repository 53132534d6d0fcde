"""Training with torch: a fused Triton kernel on a GPU, and plain steps wherever that cannot run."""
