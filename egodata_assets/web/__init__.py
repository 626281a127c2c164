"""The pages that people open: review, contact sheets and reports."""
