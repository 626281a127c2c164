"""The gates, with one file for each subject. A gate is a pure function of measurements and a program's limits."""
