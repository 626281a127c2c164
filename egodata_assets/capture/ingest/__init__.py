"""Ingestion: finds captures, copies them into the lake, and records amendments to their manifests."""
