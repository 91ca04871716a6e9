"""Which of the Hub's errors pass with time, and what to tell the user of those that do not."""

import json
import time
from collections.abc import Callable
from typing import Any, TypeVar

from huggingface_hub.errors import HFValidationError, LocalEntryNotFoundError, OfflineModeIsEnabled
from huggingface_hub.utils import parse_ratelimit_headers

from selfpretrain.errors import InputError, RunError

RETRY_WAITS = (2, 5, 15, 30)  # seconds, unless the Hub asks for longer
LONGEST_WAIT = 300  # the Hub counts requests in windows of five minutes
PASSING = (408, 412, 429)  # a time-out, a commit that came between reading and writing, and a rate limit
T = TypeVar("T")


def causes(error: BaseException | None) -> list[Any]:
    """The client wraps a failed upload, and a rejected model card, in errors of its own."""
    return [error, *causes(error.__cause__)] if error else []


def is_no_answer(error: BaseException) -> bool:
    """A lost connection, or an error page where the client expected JSON."""
    # The HTTP library is huggingface_hub's choice, and has changed before, so its errors go by name.
    in_transport = any(kind.__name__ == "TransportError" for kind in type(error).__mro__)
    return in_transport or isinstance(
        error, ConnectionError | TimeoutError | LocalEntryNotFoundError | json.JSONDecodeError
    )


def wait_asked(headers: Any) -> int:
    limit, retry_after = parse_ratelimit_headers(headers), headers.get("Retry-After", "")
    until_reset = limit.reset_in_seconds + 1 if limit and not limit.remaining else 0
    return min(max(until_reset, int(retry_after) if retry_after.isdigit() else 0), LONGEST_WAIT)


def refusal(repository: str, error: Exception, answer: Any) -> InputError:
    """In the Hub's own words: a 403 is as likely to be full storage as a wrong token."""
    status = answer.response.status_code if answer else None
    reason = error if isinstance(error, ValueError) else getattr(answer, "server_message", None)
    message = f"hub_model_id: the Hub refuses the push to {repository}" + (f" (HTTP {status})." if status else ".")
    if reason:
        message += f" It says: {' '.join(str(reason).split())}"
    if status in (401, 403, 404):
        message += "\nIf the token is at fault, run `hf auth login` with one that may write there."
    return InputError(message)


def with_retries(request: Callable[[], T], repository: str) -> T:
    """Try again after a rate limit, a server error or a lost connection. A refusal is final."""
    for wait in (*RETRY_WAITS, None):
        try:
            return request()
        except InputError:
            raise
        except (HFValidationError, OfflineModeIsEnabled) as error:
            raise InputError(f"hub_model_id: cannot push to {repository}. {error}") from None
        except Exception as error:
            answer = next((cause for cause in causes(error) if getattr(cause, "response", None) is not None), None)
            status = answer.response.status_code if answer else None
            passing = status >= 500 or status in PASSING if status else any(map(is_no_answer, causes(error)))
            if not passing and (answer or isinstance(error, ValueError)):
                raise refusal(repository, error, answer) from None
            if not passing:
                raise
            if wait is None:
                fault = status or type(error).__name__
                raise RunError(f"The Hub is not answering for {repository} ({fault}).") from None
            time.sleep(max(wait, wait_asked(answer.response.headers) if answer else 0))
    raise AssertionError
