"""Dataset repositories on the Hugging Face Hub, reached through `huggingface_hub` and its own login."""
