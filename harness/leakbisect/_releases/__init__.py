"""Which releases exist, and which of them a given Python can install."""
