"""Reading JSON from a model's reply. Each reader raises ValueError with words meant for the model."""

import json
import math
import re
from typing import Any

import json_repair
import orjson
from jsonschema import Draft202012Validator, exceptions, validators
from referencing import Registry
from referencing.exceptions import Unresolvable

from stepmill_schemas.step import NextAction, ReasoningStep

LONGEST_REPAIR = 50_000  # the repairer is slow on long text
_FENCE = re.compile(r"```(?:json)?\s(.*)```", re.DOTALL)
_TEXT_FIELDS = ("title", "action", "reasoning", "result")


def read_object(text: str) -> dict[str, Any]:
    """An object for our own use, so slips of syntax and prose around it are repaired."""
    try:
        found = orjson.loads(text)
    except orjson.JSONDecodeError:
        if "}" not in text or len(text) > LONGEST_REPAIR:
            raise ValueError("it is not a whole JSON object.") from None
        try:
            found = orjson.loads(orjson.dumps(json_repair.loads(text)))
        except (ValueError, TypeError, RecursionError):
            raise ValueError("it is not valid JSON.") from None
    if isinstance(found, list) and len(found) == 1:
        found = found[0]
    if not isinstance(found, dict):
        raise ValueError("it must be exactly one JSON object.")
    return found


def as_text(value: Any) -> str | None:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "\n".join(value)
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def read_step(text: str) -> ReasoningStep:
    found = read_object(text)
    fields = {name: as_text(found.get(name)) for name in _TEXT_FIELDS}
    if not ((fields["reasoning"] or "").strip() or (fields["result"] or "").strip()):
        raise ValueError('it has no "reasoning" and no "result".')
    action = str(found.get("next_action")).strip().lower().replace(" ", "_")
    if action not in NextAction.__members__.values():
        raise ValueError(f'"next_action" must be one of: {", ".join(NextAction)}.')
    return ReasoningStep(**fields, next_action=NextAction(action), confidence=_confidence(found.get("confidence")))


def _confidence(value: Any) -> float | None:
    """Models also give it as a percentage. What fits neither scale is left unknown."""
    try:
        number = float(str(value).removesuffix("%"))
    except ValueError:
        return None
    return number if 0 <= number <= 1 else number / 100 if 10 < number <= 100 else None


def read_answer(text: str, schema: dict[str, Any]) -> Any:
    """The user's own object. It is never repaired, because a guess could change its meaning."""
    fenced = _FENCE.search(text) if text.lstrip()[:1] not in '{["' else None
    try:
        found = json.loads(fenced[1] if fenced else text, parse_constant=_finite, parse_float=_finite)
        orjson.dumps([[found]])
    except (ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON ({error}).") from None
    kind = validators.validator_for(schema, default=Draft202012Validator)
    # An empty registry, so that no reference is ever fetched.
    validator = kind(schema, registry=Registry(), format_checker=kind.FORMAT_CHECKER)
    try:
        problem = exceptions.best_match(validator.iter_errors(found))
    except Unresolvable as error:
        raise ValueError(f"the schema has a reference that leads nowhere: {error}") from None
    if problem:
        raise ValueError(f"it does not fit the schema at {problem.json_path}: {problem.message[:300]}")
    return found


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:20]} is not a finite number")
    return number
