"""The dialects of CSV."""

import re
from dataclasses import dataclass

from hdfs_assets.errors import ConfigError

# What a spreadsheet would run. Text that already has the guarding apostrophes gets one more, so
# that reading can always take one off.
FORMULA = r"'*(?:[\t\r\n]|[\s\pZ]*[-=+@\x{FF0D}\x{FF1D}\x{FF0B}\x{FF20}])"

_NAMED = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|"}


@dataclass(frozen=True)
class Dialect:
    """How values are set apart. Without a `delimiter` we write commas, and sniff others' files."""

    preset: str | None = None
    delimiter: str | None = None
    quote: str = '"'
    escape: str = '"'
    header: bool = True
    null: str = ""

    @classmethod
    def of(cls, preset: str | None = None, **given: str | bool) -> "Dialect":
        """A preset with the given settings on top."""
        spark = preset == "spark"
        delimiter, quote = given.get("delimiter"), str(given.get("quote", '"'))
        return cls(
            preset,
            None if delimiter is None else _NAMED.get(str(delimiter).lower(), str(delimiter)),
            quote,
            str(given.get("escape", "\\" if spark else quote)),
            bool(given.get("header", not spark)),
            str(given.get("null", "")),
        )

    def __post_init__(self) -> None:
        marks = {"delimiter": self.separator, "quote": self.quote, "escape": self.escape}
        for name, mark in marks.items():
            # Numbers and dates are never quoted, so none of their characters can serve.
            if len(mark) != 1 or not mark.isascii() or mark.isalnum() or mark in "\0\r\n.:+-":
                raise ConfigError(
                    f"The CSV {name} is one ASCII character, and no letter, digit, line break or "
                    f"any of . : + -, so not {mark!r}."
                )
        if self.separator in (self.quote, self.escape):
            raise ConfigError("The CSV delimiter must differ from the quote and the escape.")
        if set(self.null) & {self.separator, self.quote, "\r", "\n"} or re.fullmatch(
            r"-?\d.*|NaN|-?Infinity|true|false", self.null
        ):
            raise ConfigError(
                f"The CSV null marker {self.null!r} could be taken for a value, or holds the "
                "delimiter, the quote or a line break. Try NULL or \\N."
            )
        if self.spreadsheet and (self.quote, self.escape) != ('"', '"'):
            raise ConfigError("Spreadsheets know no other quote or escape. Remove those options.")

    @property
    def separator(self) -> str:
        return "," if self.delimiter is None else self.delimiter

    @property
    def spreadsheet(self) -> bool:
        return self.preset == "spreadsheet"

    @property
    def newline(self) -> str:
        return "\n" if self.preset == "spark" else "\r\n"
