"""Taking custody: finding captures, copying them in, and what people say about them."""
