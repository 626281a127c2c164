"""What a user can do, as plain functions. The command line, the pages and Dagster's jobs all call these.

Nothing here imports Dagster or prints. An operation that leaves captures out of date takes a `process` function, so
its caller decides where they are processed: in a Dagster run, in this process, or later by the sensor.
"""
