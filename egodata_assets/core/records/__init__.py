"""The product's concepts as frozen models. Every record in the lake is one of these."""
