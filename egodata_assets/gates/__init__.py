"""The gates, with one file for each subject. A gate is a pure function of measurements and a program's limits.

Raise a gate's version when you reword its message, or reviewers' decisions on its quarantines will lapse.
"""
