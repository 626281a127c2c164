"""Answers the Report screen."""

from egodata_assets.web.routing import Router

router = Router()
