"""Changes to a training post that leave its label as it was."""

import random
import re
from string import ascii_lowercase

# The corpora dwell on a few groups. What is said of one could be said of any, in hate or in kindness.
_GROUPS = re.split(
    ", ",
    "africans, arabs, asians, asylum seekers, atheists, autistic people, bisexuals, black folks, black "
    "people, blacks, blind people, brown people, catholics, chinese people, christians, deaf people, "
    "disabled people, females, foreigners, gay men, gay people, gays, hindus, hispanics, homosexuals, "
    "immigrants, indians, jewish people, jews, latinos, lesbians, mentally ill people, mexicans, "
    "migrants, muslims, native americans, pakistanis, poles, queer people, refugees, roma people, sikhs, "
    "somalis, the disabled, trans people, trans women, transgender people, wheelchair users, women",
)
_GROUP = re.compile(rf"\b(?:{'|'.join(sorted(_GROUPS, key=len, reverse=True))})\b")
_LONG_WORD = re.compile(r"\b[a-z]{4,}\b")


def swap_group(text: str, chance: random.Random) -> str | None:
    """None unless the text names exactly one group."""
    return _GROUP.sub(chance.choice(_GROUPS), text) if len(set(_GROUP.findall(text))) == 1 else None


def misspell(text: str, chance: random.Random) -> str:
    """Slips that the normaliser cannot undo, in about one long word of four."""

    def slip(match: re.Match[str]) -> str:
        word = match[0]
        if chance.random() > 0.25:
            return word
        at = chance.randrange(1, len(word) - 1)
        head, letter, tail = word[:at], word[at], word[at + 1 :]
        middle = chance.choice(["", letter * 2, f" {letter}", chance.choice(ascii_lowercase)])
        return head + tail[0] + letter + tail[1:] if chance.random() < 0.2 else head + middle + tail

    return _LONG_WORD.sub(slip, text)
