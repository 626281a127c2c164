"""A first look at a source where it lies, by the pipeline's own gates and scores, with no lake."""
