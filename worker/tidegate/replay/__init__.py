"""Scoring what is already in a topic: to keep the labels, to compare two models, or to choose a threshold."""
