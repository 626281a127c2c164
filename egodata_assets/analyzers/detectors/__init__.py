"""Models that find faces, screens, people, text and speech. Nothing heavy is imported until one is used."""
