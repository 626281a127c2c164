"""The columns of a table of scores, and of the inputs that each score was made from."""

import polars as pl

from egodata_assets.curation.scoring.measures import MEASURES

NOT_MEASURED = "not_measured"
_REASON = pl.Struct({"measure": pl.String(), "value": pl.Float64(), "at_s": pl.Float64(), "message": pl.String()})
SCORE_COLUMNS: dict[str, pl.DataType] = {
    "score": pl.Float64(),
    "unscored": pl.String(),
    "peers": pl.Int64(),
    "reasons": pl.List(_REASON),
    "measures": pl.Struct(dict.fromkeys(MEASURES, pl.Float64())),
}
OF_CAPTURE = {"id": pl.String(), "state": pl.Int64(), "judged_at": pl.Datetime("us", "UTC"), "is_barred": pl.Boolean()}
OF_EPISODE = {
    **dict.fromkeys(("id", "episode", "task", "set_aside", "task_key"), pl.String()),
    **dict.fromkeys(("robot", "names", "units", "order", "content"), pl.Binary()),  # digests
}
INPUTS = pl.Schema(OF_CAPTURE | OF_EPISODE)
