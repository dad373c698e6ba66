"""Machine code written for one loop. Each step of its program becomes a nest of loops over dense tensors."""
