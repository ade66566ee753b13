"""Checking values against a schema, with an error that names the key as the user would type it."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from fairedu.errors import UserError, hint

Checked = TypeVar("Checked", bound=BaseModel)


def first_problem(error: ValidationError) -> Any:
    """A mistyped key comes first, since it often causes the others."""
    problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    return problem | {"msg": problem["msg"].removeprefix("Value error, ")}


def validate(schema: type[Checked], values: Mapping[str, Any], prefix: str = "") -> Checked:
    """Build `schema`, turning the first complaint into one line."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        problem = first_problem(error)
    # Pydantic puts the member of a union into the location, though it is no key that the user could type.
    path, node = [], values
    for step in problem["loc"]:
        if isinstance(node, Mapping) and step in node:
            path.append(str(step))
            node = node[str(step)]
    if problem["type"] == "missing":
        raise UserError(f"{prefix}{'.'.join([*path, str(problem['loc'][-1])])} must be given")
    key = prefix + ".".join(path)
    if problem["type"] == "extra_forbidden":
        raise UserError(f"there is no setting {key}; {hint(path[-1], _keys_at(schema, problem['loc'][:-1]))}")
    message = problem["msg"]
    if isinstance(problem["input"], Mapping):
        raise UserError(f"{key}: {message}" if key else message)
    raise UserError(f"{key}={problem['input']}: {message}")


def _keys_at(schema: type[BaseModel], location: Sequence[str | int]) -> list[str]:
    root = node = schema.model_json_schema()
    for step in location:
        if "discriminator" in node:
            node = {"$ref": node["discriminator"]["mapping"][step]}
        else:
            node = node["properties"][step] if "properties" in node else node["additionalProperties"]
        for option in (node, *node.get("anyOf", ())):
            if "$ref" in option:
                node = root["$defs"][option["$ref"].rpartition("/")[2]]
        if not node.keys() & {"properties", "discriminator", "additionalProperties"}:
            break
    return [key for key in node.get("properties", ()) if key != "kind"]
