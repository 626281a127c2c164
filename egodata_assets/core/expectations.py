"""Runs Great Expectations on tables in memory, and writes its Data Docs so that they need no network."""

import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

# Its pages fetch scripts, styles and a logo that counts its viewers. This stands in for them.
_FETCHED = re.compile(r"(?is)<(script|style|footer)\b.*?</\1>|<(link|img)\b[^>]*>")
_HEAD = """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'"><style>
body { font: 15px/1.5 system-ui, sans-serif; max-width: 70em; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse; margin: 1em 0 }
td, th { border: 1px solid #ccc; padding: .3em .7em; text-align: left }
.badge { background: #eee; border-radius: 3px; padding: 0 .3em } .breadcrumb { list-style: none; padding: 0 }
.modal, .btn, .btn-group, .nav, .navbar-toggler, .col-lg-2, .col-md-2 { display: none }
.fa-check-circle::before { content: "passed "; color: green } .fa-times::before { content: "FAILED "; color: red }
</style>"""


class Validator:
    def __init__(self) -> None:
        import great_expectations as gx
        from great_expectations.data_context.types.base import ProgressBarsConfig

        self._context = context = gx.get_context(mode="ephemeral")
        context.variables.progress_bars = ProgressBarsConfig(globally=False)
        for name, site in [*context.list_data_docs_sites().items()]:  # it has made a temporary folder for that
            shutil.rmtree(site["store_backend"]["base_directory"], ignore_errors=True)
            context.delete_data_docs_site(name)
        self._source = context.data_sources.add_pandas("egodata")

    def failures(self, name: str, table: Any, expectations: Sequence[Any]) -> list[str]:
        """`table` is a pandas frame. Each expectation is the library's own object, or its `type` and `kwargs`."""
        import great_expectations as gx
        from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

        usable, failed = [], []
        for each in expectations:
            try:
                usable.append(ExpectationConfiguration(**each).to_domain_obj() if isinstance(each, Mapping) else each)
            except (gx.exceptions.GreatExpectationsError, ValueError, TypeError):
                failed.append(f"{each['type']}, which is not a valid expectation")
        data = self._source.add_dataframe_asset(name).add_batch_definition_whole_dataframe("all")
        suite = self._context.suites.add(gx.ExpectationSuite(name=name, expectations=usable))
        validation = self._context.validation_definitions.add(
            gx.ValidationDefinition(name=name, data=data, suite=suite)
        )
        results = validation.run(batch_parameters={"dataframe": table}).results
        configs = (result.expectation_config for result in results if not result.success)
        return failed + [
            f"{each.type}({each.kwargs.get('column') or each.kwargs.get('column_A', '')})" for each in configs
        ]

    def write_data_docs(self, into: Path) -> None:
        store = {"class_name": "TupleFilesystemStoreBackend", "base_directory": str(into)}
        site = {"class_name": "SiteBuilder", "show_how_to_buttons": False, "store_backend": store}
        self._context.add_data_docs_site(
            "release", site | {"site_index_builder": {"class_name": "DefaultSiteIndexBuilder"}}
        )
        self._context.build_data_docs()
        shutil.rmtree(into / "static", ignore_errors=True)
        for page in into.rglob("*.html"):
            text = _FETCHED.sub("", page.read_text(encoding="utf-8"))
            page.write_text(text.replace("</head>", f"{_HEAD}</head>"), encoding="utf-8")
        pages = [page.relative_to(into) for page in sorted(into.glob("validations/**/*.html"))]
        links = "".join(f'<li><a href="{page.as_posix()}">{page.parts[1]}</a></li>' for page in pages)
        # Its own index is drawn by those scripts.
        (into / "index.html").write_text(
            f"<!doctype html><title>Data Docs</title>{_HEAD}<h1>Data Docs</h1><ul>{links}</ul>"
        )
