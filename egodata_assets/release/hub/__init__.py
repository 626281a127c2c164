"""Releases on the Hugging Face Hub: where their files go, their card, and the upload."""
