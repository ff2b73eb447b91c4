"""What the other layers exchange, and how it is stored. It imports none of them."""
