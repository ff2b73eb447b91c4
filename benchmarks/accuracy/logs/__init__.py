"""How often `judge` is wrong, on logs whose truth is known by construction."""
