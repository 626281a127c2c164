"""Our hand estimator beside MediaPipe's own pipeline. `make hands` runs it."""
