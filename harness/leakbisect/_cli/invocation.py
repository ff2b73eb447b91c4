"""The words that we were called with."""

from dataclasses import dataclass

# They change how a run goes, not what it finds, so the command that repeats it leaves them out.
_PASSING_FLAGS = {"--fresh", "--json", "--slow"}
_PASSING_OPTIONS = {"--results", "--jobs", "--ray"}
_SECRET_OPTIONS = {"--setenv", "--build-setenv"}


@dataclass(frozen=True)
class Invocation:
    own: list[str]
    for_workload: tuple[str, ...]

    @classmethod
    def of(cls, words: list[str]) -> "Invocation":
        split = words.index("--") if "--" in words else len(words)
        return cls(words[:split], tuple(words[split + 1 :]))

    def to_repeat(self) -> tuple[str, ...]:
        """The command for a report, without secrets or local paths."""
        from .._privacy import loopback_url, scrub, secrets_among

        within_options = [word.strip("'\"") for text in self.own for word in text.split()]
        secrets = secrets_among(self.for_workload) | secrets_among(within_options)
        kept, words = [], iter(self.own)
        for word in words:
            option, has_value, value = word.partition("=")
            if option in (*_PASSING_OPTIONS, *_SECRET_OPTIONS):
                value = value if has_value else next(words, "")
                kept += [option, value.partition("=")[0]] if option in _SECRET_OPTIONS else []
            elif option == "--url":
                kept += [option, loopback_url(value if has_value else next(words, ""))]
            elif word not in _PASSING_FLAGS:
                kept.append(scrub(word, secrets))
        kept += ["--", *(scrub(word, secrets) for word in self.for_workload)] if self.for_workload else []
        return ("leakbisect", *kept)
