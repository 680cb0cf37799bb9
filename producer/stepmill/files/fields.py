"""Which of a row's fields hold its prompt, id, images and expected answer."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

from stepmill_schemas.errors import InputError

PROMPT_NAMES = ("prompt", "question", "task", "input", "messages")

# Braces around a quote are a JSON example, not a field.
PLACEHOLDER = re.compile(r'\{\{(?P<literal>[^{}]*)\}\}|\{(?P<name>[^{}"\n]+)\}')


def plain(name: str) -> str:
    """A field's name without the differences that people don't see or mean."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def listing(names: Iterable[str]) -> str:
    shown = [repr(name[:60]) for name in names]
    return ", ".join(shown[:30]) + (", ..." if len(shown) > 30 else "") or "none"


@dataclass(frozen=True, slots=True)
class Layout:
    """The fields as one row spells them."""

    prompt: str | None
    placeholders: dict[str, str]
    id: str | None
    image: str | None
    expected: str | None


@dataclass(frozen=True)
class Fields:
    """The fields as the user asked for them."""

    prompt: str | None = None
    template: str | None = None
    id: str | None = None
    image: str | None = None
    expected: str | None = None

    def __post_init__(self) -> None:
        if self.template is not None and self.prompt is not None:
            raise InputError("Give --prompt-field or --template, not both.")
        if self.template is not None and not self.placeholders:
            raise InputError(
                '--template names no field, so every row would ask the same. Write one as "{Column Name}".'
            )

    @cached_property
    def placeholders(self) -> list[str]:
        return [match["name"] for match in PLACEHOLDER.finditer(self.template or "") if match["name"]]

    @cached_property
    def prompt_names(self) -> set[str]:
        return {plain(name) for name in self.placeholders or ([self.prompt] if self.prompt else PROMPT_NAMES)}

    @cached_property
    def used_names(self) -> set[str]:
        return self.prompt_names | {plain(name) for name in (self.id or "id", self.image, self.expected) if name}

    def has_prompt(self, names: Iterable[str]) -> bool:
        return any(plain(name) in self.prompt_names for name in names)

    def layout(self, names: Collection[str]) -> Layout:
        """Find the fields among a row's names."""
        hint = "--template (write {{ and }} for plain braces)"
        placeholders = {wanted: find(wanted, names, hint) for wanted in self.placeholders}
        prompt = None if placeholders else self._prompt_field(names)
        # JSON rows without a picture often leave the key out. Whether any row has it is checked at the end.
        image = find(self.image, names, "--image-field") if self.image and _matches(self.image, names) else None
        expected = find(self.expected, names, "--expected-field") if self.expected else None
        if expected is not None and expected in (prompt, image, *placeholders.values()):
            raise InputError(
                f"{expected!r} is the --expected-field, and the model must not see it. "
                "Ask with another field, through --prompt-field or --template."
            )
        row_id = find(self.id or "id", names, "--id-field") if self.id or _matches("id", names) else None
        return Layout(prompt, placeholders, row_id, image, expected)

    def _prompt_field(self, names: Collection[str]) -> str:
        if self.prompt:
            return find(self.prompt, names, "--prompt-field")
        found = [name for name in names if plain(name) in PROMPT_NAMES]
        if len(found) == 1:
            return found[0]
        problem = f"each of {listing(found)} could be the prompt"
        if not found:
            problem = "no field is named prompt, question, task, input or messages"
        raise InputError(f"{problem}. Choose with --prompt-field or --template. Fields found: {listing(names)}.")


def find(wanted: str, names: Collection[str], option: str) -> str:
    """The one name that the user means."""
    found = _matches(wanted, names)
    if len(found) == 1:
        return found[0]
    problem = "several fields match" if found else "no field is named"
    raise InputError(f"{problem} {wanted!r}; check {option}. Fields found: {listing(names)}.")


def _matches(wanted: str, names: Collection[str]) -> list[str]:
    return [wanted] if wanted in names else [name for name in names if plain(name) == plain(wanted)]
