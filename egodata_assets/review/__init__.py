"""The review queue, reviewers' decisions, and replays."""
