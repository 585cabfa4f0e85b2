"""What needs a person, and the message about it that goes to the addresses in `FITMILL_NOTIFY`."""

import logging
import os
import re
from typing import Literal, NamedTuple

from fitmill.core.privacy import shareable, without_login
from fitmill.reports.progress import say
from fitmill.storage.workspace import Workspace

VARIABLE = "FITMILL_NOTIFY"
"""Apprise's addresses. They hold secrets, so they are never a setting, and never logged."""
BY_HAND = "A run by hand"
SEND_SECONDS = 30
LONGEST_CAUSE = 1000

Kind = Literal["failed", "crashed", "held a model back", "found drift", "found a broken promise"]


class Alert(NamedTuple):
    kind: Kind
    cause: str
    next_step: str


def without_quoted(message: str) -> str:
    """The first line of a library's message. What it quotes may be anything, so that is left out."""
    return re.sub(r"""(['"]).*\1""", "[...]", without_login(message).partition("\n")[0])


def of_error(error: BaseException, next_step: str) -> Alert:
    cause = shareable(error)
    if not type(error).__module__.startswith("fitmill."):
        cause = f"{type(error).__name__}: {without_quoted(cause)}"
    return Alert("failed", cause, next_step)


def is_wanted() -> bool:
    return bool(os.environ.get(VARIABLE, "").strip())


def send(workspace: Workspace, alert: Alert | None, subject: str = BY_HAND) -> None:
    """One that cannot be sent fails nothing."""
    if not alert or not is_wanted():
        return
    title = f"{subject} {alert.kind}"
    cause = without_login(alert.cause)[:LONGEST_CAUSE]
    body = f"{title}.\nWorkspace: {workspace.root}\n\n{cause}\n\nNext: {alert.next_step}"
    logger = logging.getLogger("apprise")
    was_disabled, logger.disabled = logger.disabled, True  # It would quote the addresses.
    try:
        is_sent = _notify(f"fitmill: {title}", body)
    except Exception:
        is_sent = False
    finally:
        logger.disabled = was_disabled
    if not is_sent:
        say(f"An alert could not be sent to every address in {VARIABLE}.")


def _notify(title: str, body: str) -> bool:
    from apprise import Apprise, NotifyFormat, NotifyType

    services = Apprise()
    are_valid = services.add(os.environ[VARIABLE])
    result = services.notify(body, title, NotifyType.WARNING, NotifyFormat.TEXT, timeout=SEND_SECONDS)
    return bool(are_valid and result)
