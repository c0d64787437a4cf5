"""A chat model that marks an alert's hateful words."""
