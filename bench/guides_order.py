"""Rewrites an instance as a guide writes it: keys in the schema's order, and none that the schema
does not name. It reads the schema with jsonschema, so that it favours neither engine."""

from collections.abc import Iterator
from typing import Any

import referencing
import regex
from conformance import validator_of
from referencing.jsonschema import DRAFT202012, specification_with

# A subschema, and what resolves its references.
Part = tuple[Any, Any]
PATTERNS = "patternProperties"


class SchemaOrder:
    def __init__(self, schema: Any, drops_unnamed: bool) -> None:
        self.drops_unnamed = drops_unnamed
        self.validator = validator_of(schema)
        dialect = self.validator.ID_OF(self.validator.META_SCHEMA)
        self.specification = specification_with(dialect, default=DRAFT202012)
        self.ignores_beside_ref = "/draft-0" in dialect
        resource = self.specification.create_resource(schema)
        self.root = (schema, referencing.Registry().resolver_with_root(resource))

    def __call__(self, value: Any) -> Any:
        return self.rewrite(value, [self.root])

    def holds(self, value: Any, schema: Any, resolver: Any) -> bool:
        if isinstance(schema, dict):
            resolver = resolver.in_subresource(self.specification.create_resource(schema))
        return next(self.validator.descend(value, schema, resolver=resolver), None) is None

    def applied(self, value: Any, schema: Any, resolver: Any) -> Iterator[tuple[str, Part]]:
        """Each keyword that bears on `value` itself, with the subschema that has it."""
        if not isinstance(schema, dict):
            return
        if self.ignores_beside_ref and "$ref" in schema:
            schema = {"$ref": schema["$ref"]}
        resolver = resolver.in_subresource(self.specification.create_resource(schema))
        last = []
        for keyword, argument in schema.items():
            yield keyword, (schema, resolver)
            if keyword == "$ref":
                target = resolver.lookup(argument)
                yield from self.applied(value, target.contents, target.resolver)
            elif keyword in ("allOf", "anyOf", "oneOf"):
                for part in argument:
                    if keyword == "allOf" or self.holds(value, part, resolver):
                        yield from self.applied(value, part, resolver)
            elif keyword == "if":
                taken = self.holds(value, argument, resolver)
                last += [argument, schema.get("then")] if taken else [schema.get("else")]
            elif keyword in ("dependencies", "dependentSchemas") and isinstance(value, dict):
                last += [part for name, part in argument.items() if name in value]
        for part in last:
            yield from self.applied(value, part, resolver)

    def rewrite(self, value: Any, parts: list[Part]) -> Any:
        if not isinstance(value, dict | list):
            return value
        found: dict[str, list[Part]] = {}
        for part in parts:
            for keyword, owner in self.applied(value, *part):
                found.setdefault(keyword, []).append(owner)
        if isinstance(value, list):
            return [self.rewrite(item, item_parts(found, i)) for i, item in enumerate(value)]
        names = [
            name
            for keyword in ("properties", "required")
            for schema, _ in found.get(keyword, [])
            for name in schema[keyword]
        ]
        is_closed = bool(names) or any(s[PATTERNS] for s, _ in found.get(PATTERNS, []))
        members = {}
        for name in dict.fromkeys([*names, *value]):
            own = member_parts(found, name) if name in value else []
            if name in value and (own or name in names or not (is_closed and self.drops_unnamed)):
                members[name] = self.rewrite(value[name], own)
        return members


def item_parts(found: dict[str, list[Part]], index: int) -> list[Part]:
    parts = []
    for schema, resolver in found.get("items", []) + found.get("prefixItems", []):
        first, others = schema.get("prefixItems", []), schema.get("items")
        if isinstance(others, list):
            first, others = others, schema.get("additionalItems")
        parts.append((first[index] if index < len(first) else others, resolver))
    return parts


def member_parts(found: dict[str, list[Part]], name: str) -> list[Part]:
    parts = []
    for keyword in "properties", PATTERNS, "additionalProperties":
        for schema, resolver in found.get(keyword, []):
            listed = [part for key, part in schema.get("properties", {}).items() if key == name]
            matched = [
                part for key, part in schema.get(PATTERNS, {}).items() if regex.search(key, name)
            ]
            others = [] if listed or matched else [schema.get("additionalProperties")]
            chosen = {"properties": listed, PATTERNS: matched}.get(keyword, others)
            parts += [(part, resolver) for part in chosen]
    return parts
