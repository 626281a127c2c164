"""What every stage stands on: records, the lake, programs, media and the gate mechanism."""
