"""The operator's `model_list` file, in LiteLLM's form: the one place where addresses and keys may be named."""

import os
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from stepmill_schemas.errors import InputError, explain
from stepmill_worker import redaction

FROM_ENVIRONMENT = "os.environ/"


class Parameters(BaseModel):
    model_config = ConfigDict(extra="allow")
    model: str


class Facts(BaseModel):
    model_config = ConfigDict(extra="allow")
    input_cost_per_token: float | None = Field(default=None, ge=0)
    output_cost_per_token: float | None = Field(default=None, ge=0)
    cache_read_input_token_cost: float | None = Field(default=None, ge=0)
    max_output_tokens: int | None = None
    supports_response_schema: bool | None = None
    supports_vision: bool | None = None
    native: bool | None = None


class Entry(BaseModel):
    model_name: str
    litellm_params: Parameters
    model_info: Facts = Facts()


class ModelList(BaseModel):
    model_list: list[Entry]


def load(path: Path | None) -> dict[str, Entry]:
    if path is None:
        return {}
    try:
        with path.open("rb") as file:
            listed = ModelList.model_validate(_with_environment(yaml.safe_load(file))).model_list
        entries = {entry.model_name: _with_prices_as_facts(entry) for entry in listed}
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from None
    except (OSError, yaml.YAMLError, LookupError) as error:
        raise InputError(f"{path}: {error}") from None
    if len(entries) < len(listed):
        raise InputError(f"{path}: a model_name stands twice; each name is one model at one address")
    return entries


def _with_environment(node: Any, name: str = "") -> Any:
    if isinstance(node, dict):
        return {key: _with_environment(value, str(key)) for key, value in node.items()}
    if isinstance(node, list):
        return [_with_environment(item, name) for item in node]
    if isinstance(node, str):
        if node.startswith(FROM_ENVIRONMENT):
            variable = node.removeprefix(FROM_ENVIRONMENT)
            if not (node := os.environ.get(variable)):
                raise LookupError(f"the variable {variable} is not set")
        if any(word in name.lower() for word in ("key", "secret", "token", "authorization", "credentials")):
            redaction.learn(node)
    return node


def _with_prices_as_facts(entry: Entry) -> Entry:
    """LiteLLM's own files may give prices among the parameters."""
    parameters = entry.litellm_params.model_dump()
    prices = {name: parameters.pop(name) for name in list(parameters) if "cost" in name}
    facts = Facts.model_validate(prices | entry.model_info.model_dump(exclude_none=True))
    return Entry(model_name=entry.model_name, litellm_params=Parameters(**parameters), model_info=facts)
