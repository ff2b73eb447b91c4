"""What is stored: probes, and the findings that are made of them."""
