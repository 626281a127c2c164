"""Aligns a capture's streams to one master clock, and samples them on the export grid."""
