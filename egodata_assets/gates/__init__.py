"""The gates, with one file for each subject. A gate is a pure function of measurements and a program's limits.

A reviewer's decision on a quarantine is bound to the text of its message (see `digest_of_held`). To explain a
quarantine better, change its advice: a new message sends every settled capture back to review.
"""
