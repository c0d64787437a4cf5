"""From text to verdicts: normalise, tokenise, batch and run the model."""
