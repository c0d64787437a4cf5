"""Changes to a training post whose effect on its label is known."""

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
_CLAIM_WORDS = 14
_AUXILIARIES = ("are", "is", "were", "should", "would", "must", "do", "will")
_FIRMLY = ("not at all", "certainly not", "never", "in no way", "really not")
_VERB = re.compile(rf"\b(?:{'|'.join(_AUXILIARIES)}|hate|despise|detest|loathe|think|want|need|deserve|ruin|make)\b")
_DENIAL = re.compile(r"\b(?:do not|not|never) ")
# With any of these, part of the hate outlives the reversal, or the reversal does not reach the claim.
_SECOND_CLAUSE = re.compile(
    r"[.,;:?!\"]|\b(?:and|but|because|if|when|so|why|what|how|who|that|than|only|no|nothing|none|stand|these|those"
    r"|\w*fuck\w*|as|or|wish|say\w*|just|even|unlike|instead)\b"
)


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


def reverse(text: str, chance: random.Random) -> str | None:
    """The opposite of a short, normalised, hateful claim about a group. None where that may still be hate.

    A denial is taken out as readily as one is put in, so that `not` alone is no cue.
    """
    text = text.rstrip(" .")
    if len(text.split()) > _CLAIM_WORDS or _SECOND_CLAUSE.search(text) or not _GROUP.search(text):
        return None
    plain, denials = _DENIAL.subn("", text)
    if denials:
        return plain if denials == 1 else None
    if not (verb := _VERB.search(text)) or verb.start() == 0:
        return None
    denial = chance.choice(_FIRMLY) if chance.random() < 0.25 else "not"
    denied = f"{verb[0]} {denial}" if verb[0] in _AUXILIARIES else f"do {denial} {verb[0]}"
    return text[: verb.start()] + denied + text[verb.end() :]
