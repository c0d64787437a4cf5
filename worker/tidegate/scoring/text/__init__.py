"""What happens to a text before the model sees it."""
