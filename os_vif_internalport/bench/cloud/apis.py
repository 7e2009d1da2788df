# SPDX-License-Identifier: Apache-2.0
"""Connects to a cloud's APIs, and outlasts their hiccups."""

from collections.abc import Callable
import http
import logging
from typing import Any

from keystoneauth1 import exceptions as keystone
import openstack
from openstack import exceptions
import tenacity

LOG = logging.getLogger(__name__)

APP_NAME = 'internalport-bench'
#: For one request, unless clouds.yaml has an api_timeout. The SDK has none.
TIMEOUT_S = 120
#: The SDK lets keystoneauth's through as they are, such as a lost connection.
FAILURES = (exceptions.SDKException, keystone.ClientException)

# The waits between them double from 1 s, and add up to about a minute.
_ATTEMPTS = 7
_UNREACHABLE = (
    keystone.ConnectionError,
    keystone.DiscoveryFailure,
    exceptions.ServiceDiscoveryException,
)


def connect(cloud: str) -> Any:
    api = openstack.connect(cloud=cloud, app_name=APP_NAME)
    api.session.timeout = api.session.timeout or TIMEOUT_S
    return api


def is_transient(error: BaseException) -> bool:
    if isinstance(error, exceptions.HttpException):
        status = error.status_code or 0
    elif isinstance(error, keystone.HttpError):
        status = error.http_status
    else:
        return isinstance(error, _UNREACHABLE)
    return status >= 500 or status == http.HTTPStatus.TOO_MANY_REQUESTS


def retrying(
    is_worth_it: Callable[[BaseException], bool] = is_transient,
) -> tenacity.Retrying:
    """Return a caller for what is safe to repeat: a read, or a removal."""
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(is_worth_it),
        wait=tenacity.wait_exponential(),
        stop=tenacity.stop_after_attempt(_ATTEMPTS),
        before_sleep=_warn,
        reraise=True,
    )


def _warn(state: tenacity.RetryCallState) -> None:
    assert state.outcome
    # The text is the server's, and could drive a terminal.
    LOG.warning('Trying again after %a', str(state.outcome.exception()))
