"""Generated programs whose growth has a known cause, and leaks that resemble them."""
