"""Where samples come from, and the one loop that records them."""
