"""Change a name's champion, and keep a history of who did so, when and why."""

import getpass
import json
import time
from datetime import UTC, datetime
from typing import NamedTuple

import pandas as pd

from fitmill.core.errors import InputError
from fitmill.storage.workspace import Workspace
from fitmill.tracking import tags
from fitmill.tracking.database import connect
from fitmill.tracking.registry import record_verdict
from fitmill.tracking.runs import TrackedRun, as_markdown
from fitmill.tracking.versions import CHAMPION, Version, find_champion, list_versions

LONGEST_REASON = 500
SHOWN_CHANGES = 10
_BY_RUN = "promoted by its run"
_HEADING = "Changes of champion, the latest first. `fitmill history` has them all."


class Change(NamedTuple):
    when: str | None
    """In UTC. None for a change that was not recorded as it was made."""
    who: str | None
    action: str
    version: int
    before: int | None
    reason: str
    overrules: str = ""
    """The verdict of a version that its run did not promote."""


def find_versions(workspace: Workspace, name: str) -> list[Version]:
    versions = list_versions(workspace)
    if own := [version for version in versions if version.name == name]:
        return own
    names = sorted({version.name for version in versions})
    known = f"There are: {', '.join(names)}." if names else "None is trained yet."
    raise InputError(f"There is no model named {name!r}. {known}")


def is_held_back(version: Version) -> bool:
    """By its verdict. A leaky version was never meant to serve."""
    verdict = version.tags.get(tags.VERDICT, "")
    return verdict.startswith((f"{version} is not promoted", f"{version} awaits")) and not version.is_leaky


def list_never_champions(workspace: Workspace, name: str) -> list[Version]:
    """Those of which that is known: the history has all changes only from its first dated one."""
    changes, champions = list_changes(workspace, name), _list_champions(workspace, name)
    crowned = {*champions, *(number for each in changes for number in (each.version, each.before))}
    recorded_from = next((each.when for each in changes if each.when), "9999") if crowned else ""
    return [
        version
        for version in find_versions(workspace, name)
        if version.number not in crowned and _format_time(version.created) >= recorded_from
    ]


def is_settled(workspace: Workspace, version: Version) -> bool:
    """Whether somebody has chosen a champion since it was made."""
    changes = list_changes(workspace, version.name)
    return CHAMPION in version.aliases or any(
        each.when and each.when >= _format_time(version.created) and each.action != _BY_RUN
        for each in changes
    )


def _format_time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}"


def promote(workspace: Workspace, version: Version, reason: str, *, by_hand: bool = False) -> None:
    if version.is_leaky:
        raise InputError(
            f"{version} is leaky: it reads columns known only after a loan is issued, so it can never be the "
            "champion."
        )
    champions = _list_champions(workspace, version.name)
    if champions[-1:] != [version.number]:
        champions.append(version.number)
    _crown(workspace, version, champions, "promoted by hand" if by_hand else _BY_RUN, reason)


def roll_back(workspace: Workspace, name: str, reason: str) -> Version:
    """Make the champion before the present one the champion again."""
    versions = {version.number: version for version in find_versions(workspace, name)}
    earlier = [
        number
        for number in _list_champions(workspace, name)[:-1]
        if number in versions and not versions[number].is_leaky
    ]
    if not earlier:
        raise InputError(f"{name} has had no earlier champion to go back to.")
    _crown(workspace, versions[earlier[-1]], earlier, "restored by a rollback", reason)
    return versions[earlier[-1]]


def list_changes(workspace: Workspace, name: str) -> list[Change]:
    """Oldest first. It ends with the present champion, even if that was set in MLflow's UI."""
    champion = find_champion(find_versions(workspace, name), name)
    stored = connect(workspace).get_registered_model(name).tags
    changes = [Change(**json.loads(stored[key])) for key in sorted(stored) if key.startswith(tags.CHANGE)]
    last = changes[-1].version if changes else None
    if champion and champion.number != last:
        changes.append(Change(None, None, "set without a record", champion.number, last, ""))
    return changes


def changes_table(changes: list[Change]) -> pd.DataFrame:
    return pd.DataFrame(changes, columns=Change._fields).astype({"before": "Int64"})


def _list_champions(workspace: Workspace, name: str) -> list[int]:
    """Those that a rollback steps through, and the present one."""
    past = json.loads(connect(workspace).get_registered_model(name).tags.get(tags.CHAMPIONS, "[]"))
    present = find_champion(list_versions(workspace), name)
    return [*past, present.number] if present and past[-1:] != [present.number] else list(past)


def _crown(workspace: Workspace, version: Version, champions: list[int], action: str, reason: str) -> None:
    is_by_hand = action != _BY_RUN
    if is_by_hand and len(reason) > LONGEST_REASON:
        raise InputError(f"A reason has at most {LONGEST_REASON} characters, and this has {len(reason):,}.")
    client, name = connect(workspace), version.name
    changes = list_changes(workspace, name)
    verdict = version.tags.get(tags.VERDICT, "")
    change = Change(
        when=_format_time(time.time()),
        who=getpass.getuser(),
        action=action,
        version=version.number,
        before=changes[-1].version if changes else None,
        reason=reason[:2000],
        overrules=verdict[:2000] if is_by_hand and verdict.startswith(f"{version} is not promoted") else "",
    )
    client.set_registered_model_alias(name, CHAMPION, str(version.number))
    client.set_registered_model_tag(name, tags.CHAMPIONS, json.dumps(champions[-500:]))
    changes.append(change)
    for number, each in list(enumerate(changes))[-2:]:  # The one before may have had no record.
        text = json.dumps(each._asdict(), ensure_ascii=False)
        client.set_registered_model_tag(name, f"{tags.CHANGE}{number:06}", text)
    _describe_model(workspace, name, changes)
    if is_by_hand:
        _restate_verdicts(workspace, version, change)


def _tell(change: Change) -> str:
    when = f" on {change.when[:10]} ({change.who})" if change.when else ""
    return f"{change.action}{when}{f': {change.reason}' if change.reason else ''}".rstrip(".") + "."


def _describe_model(workspace: Workspace, name: str, changes: list[Change]) -> None:
    """On MLflow's page of the name, unless a user has written there."""
    client = connect(workspace)
    if (client.get_registered_model(name).description or _HEADING).startswith(_HEADING):
        lines = (f"Version {each.version} was {_tell(each)}"[:300] for each in changes[::-1][:SHOWN_CHANGES])
        listed = "\n".join(f"- {as_markdown(' '.join(line.split()))}" for line in lines)
        client.update_registered_model(name, f"{_HEADING}\n\n{listed}"[:5000])


def _restate_verdicts(workspace: Workspace, champion: Version, change: Change) -> None:
    """So that no page still calls the wrong version the champion, or the champion refused."""
    sentences = {champion.number: f"{champion} is the champion, {_tell(change)}"}
    if change.before is not None and change.before != champion.number:
        sentences[change.before] = (
            f"{champion.name} version {change.before} is no longer the champion: version {champion.number} "
            f"was {_tell(change)}"
        )
    for version in find_versions(workspace, champion.name):
        if sentence := sentences.get(version.number):
            record_verdict(workspace, version, sentence)
            if not (run := TrackedRun.find(workspace, version.run_id)).is_deleted:
                run.restate_verdict(sentence)
