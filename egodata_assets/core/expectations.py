"""Runs Great Expectations on tables in memory."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from egodata_assets.core.documents import write_json


class Validator:
    """Validates pandas tables, and keeps each one's result."""

    def __init__(self) -> None:
        import great_expectations as gx
        from great_expectations.data_context.types.base import ProgressBarsConfig

        self._context = context = gx.get_context(mode="ephemeral")
        context.variables.progress_bars = ProgressBarsConfig(globally=False)
        for name, site in [*context.list_data_docs_sites().items()]:  # it has made a temporary folder for each
            shutil.rmtree(site["store_backend"]["base_directory"], ignore_errors=True)
            context.delete_data_docs_site(name)
        self._source = context.data_sources.add_pandas("egodata")
        self._results: dict[str, Any] = {}

    def failures(self, name: str, table: Any, expectations: Sequence[Any]) -> list[str]:
        """Return the expectations that a table fails. Each is the library's own object, or its `type` and `kwargs`."""
        import great_expectations as gx
        from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

        valid, invalid = [], []
        for expectation in expectations:
            try:
                is_config = isinstance(expectation, Mapping)
                valid.append(ExpectationConfiguration(**expectation).to_domain_obj() if is_config else expectation)
            except (gx.exceptions.GreatExpectationsError, ValueError, TypeError):
                invalid.append(f"{expectation['type']}, which is not a valid expectation")
        data = self._source.add_dataframe_asset(name).add_batch_definition_whole_dataframe("all")
        suite = self._context.suites.add(gx.ExpectationSuite(name=name, expectations=valid))
        validation = self._context.validation_definitions.add(
            gx.ValidationDefinition(name=name, data=data, suite=suite)
        )
        self._results[name] = validation.run(batch_parameters={"dataframe": table})
        failed = (result.expectation_config for result in self._results[name].results if not result.success)
        return invalid + [
            f"{config.type}({config.kwargs.get('column') or config.kwargs.get('column_A', '')})" for config in failed
        ]

    def write_results(self, into: Path) -> None:
        """Write each table's result as the library's own JSON. Its Data Docs would load scripts from other hosts."""
        for name, result in self._results.items():
            write_json(into / f"{name}.json", result.to_json_dict())
