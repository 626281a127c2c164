"""Answers the Intake screen."""

from egodata_assets.web.routing import Router

router = Router()
