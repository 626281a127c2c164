"""The words of the product as frozen models. Everything stored in the lake is one of these."""
