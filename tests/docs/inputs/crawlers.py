import os
from unittest import mock

from tests.integrations.site import serving


def prepare():
    with serving() as site, mock.patch.dict(os.environ, SITE=site.url):
        yield
