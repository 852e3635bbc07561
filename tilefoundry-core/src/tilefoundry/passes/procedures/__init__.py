"""From a hand-written procedure to kernels and the host function that launches them."""
