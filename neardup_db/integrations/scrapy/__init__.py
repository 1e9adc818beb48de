"""Scrapy components that judge items or responses. docs/scrapy.md has their settings."""

from typing import TYPE_CHECKING

from neardup_db.extras import require

if not TYPE_CHECKING:
    require("scrapy", "scrapy", "The Scrapy pipeline")

from neardup_db.integrations.scrapy.middleware import NearDupMiddleware
from neardup_db.integrations.scrapy.pipeline import NearDupPipeline

__all__ = ["NearDupMiddleware", "NearDupPipeline"]
