"""What a search ranges over."""
