"""A capture on one master clock, and on the export grid."""
