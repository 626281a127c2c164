"""Runs Great Expectations on one table, in memory and with nothing written."""

from collections.abc import Mapping, Sequence
from typing import Any


def failed_expectations(table: Any, expectations: Sequence[Any]) -> list[str]:
    """`table` is a pandas frame. Each expectation is the library's own object, or its `type` and `kwargs`."""
    import great_expectations as gx
    from great_expectations.data_context.types.base import ProgressBarsConfig
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("egodata").add_dataframe_asset("table")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": table})
    usable, failed = [], []
    for each in expectations:
        try:
            usable.append(ExpectationConfiguration(**each).to_domain_obj() if isinstance(each, Mapping) else each)
        except (gx.exceptions.GreatExpectationsError, ValueError, TypeError):
            failed.append(f"{each['type']}, which is not a valid expectation")
    results = batch.validate(gx.ExpectationSuite(name="suite", expectations=usable)).results
    configs = (result.expectation_config for result in results if not result.success)
    return failed + [f"{each.type}({each.kwargs.get('column') or each.kwargs.get('column_A', '')})" for each in configs]
