"""Reports on what was accepted, what it cost and what to collect next.

They read the catalog and the lake's records. Only tracing a frame opens an original file.
"""
