"""The foundations that every stage uses: records, the lake, programs, media and the gate mechanism."""
