"""What a release holds beside its exports, so that it explains itself."""
