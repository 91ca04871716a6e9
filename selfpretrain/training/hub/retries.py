"""Repeat a Hub request after a temporary failure, and turn a refusal into a message for the user.

huggingface_hub retries file transfers and listings by itself, but not `create_repo`, `model_info` or a commit.
"""

import json
import time
from collections.abc import Callable
from typing import Any, TypeVar

from huggingface_hub.errors import HFValidationError, LocalEntryNotFoundError, OfflineModeIsEnabled
from huggingface_hub.utils import parse_ratelimit_headers

from selfpretrain.errors import InputError, RunError

RETRY_WAITS = (2, 5, 15, 30)  # seconds, unless the Hub asks for longer
LONGEST_WAIT = 300  # seconds. The Hub counts requests in windows of five minutes.
TEMPORARY_STATUSES = (408, 412, 429)  # a time-out, somebody else's commit in between, and a rate limit
T = TypeVar("T")


def causes(error: BaseException | None) -> list[Any]:
    """Return an error and its chain of causes. The client wraps a failed transfer and a rejected card in its own."""
    return [error, *causes(error.__cause__)] if error else []


def is_connection_failure(error: BaseException) -> bool:
    """Whether the connection was lost, or an error page came where the client expected JSON."""
    # The HTTP library is huggingface_hub's choice, and has changed before, so its errors go by name.
    in_transport = any(kind.__name__ == "TransportError" for kind in type(error).__mro__)
    return in_transport or isinstance(
        error, ConnectionError | TimeoutError | LocalEntryNotFoundError | json.JSONDecodeError
    )


def requested_wait(headers: Any) -> int:
    """Return the seconds that a response's RateLimit or Retry-After header asks us to wait."""
    limit, retry_after = parse_ratelimit_headers(headers), headers.get("Retry-After", "")
    until_reset = limit.reset_in_seconds + 1 if limit and not limit.remaining else 0
    return min(max(until_reset, int(retry_after) if retry_after.isdigit() else 0), LONGEST_WAIT)


def refusal(repository: str, status: int | None, reason: object) -> InputError:
    """Build the error for a refused push. It quotes the Hub, as a 403 is as likely to be full storage as a token."""
    message = f"hub_model_id: the Hub refuses the push to {repository}" + (f" (HTTP {status})." if status else ".")
    if reason:
        message += f" It says: {' '.join(str(reason).split())}"
    if status in (401, 403, 404):
        message += "\nIf the token is at fault, run `hf auth login` with one that may write there."
    return InputError(message)


def with_retries(request: Callable[[], T], repository: str) -> T:
    """Call `request`, and again after a rate limit, a server error or a lost connection. A refusal is final."""
    waits = list(RETRY_WAITS)
    while True:
        try:
            return request()
        except InputError:
            raise
        except (HFValidationError, OfflineModeIsEnabled) as error:
            raise InputError(f"hub_model_id: cannot push to {repository}. {error}") from None
        except Exception as error:
            http_error = next((cause for cause in causes(error) if getattr(cause, "response", None) is not None), None)
            status = http_error.response.status_code if http_error else None
            if status:
                is_temporary = status >= 500 or status in TEMPORARY_STATUSES
            else:
                is_temporary = any(map(is_connection_failure, causes(error)))
            if is_temporary and waits:
                time.sleep(max(waits.pop(0), requested_wait(http_error.response.headers) if http_error else 0))
            elif is_temporary:
                failure = status or type(error).__name__
                raise RunError(f"The Hub is not answering for {repository} ({failure}).") from None
            elif isinstance(error, ValueError):  # the client's report of a rejected card or LFS file
                raise refusal(repository, status, error) from None
            elif http_error:
                raise refusal(repository, status, getattr(http_error, "server_message", None)) from None
            else:
                raise
