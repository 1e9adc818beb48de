import os
import shutil
from unittest import mock

import pytest

from tests.service.support import serving


def prepare():
    if not shutil.which("curl"):
        pytest.skip("curl is not installed")
    with serving("seen.ndb") as url, mock.patch.dict(os.environ, URL=url, no_proxy="127.0.0.1"):
        yield
