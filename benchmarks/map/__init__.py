"""What maps cost."""
