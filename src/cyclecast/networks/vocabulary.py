"""Numbering the words that a network embeds."""

from collections.abc import Iterable, Sequence


class Vocabulary:
    """Words in a fixed order. It only ever grows at the end, so trained embeddings keep their rows."""

    def __init__(self, words: Sequence[str], unknown: str, tokenizer: bytes = b"") -> None:
        self.tokenizer = tokenizer  # the SentencePiece model, where the words are its pieces
        self.words = list(words)
        self._numbers = {word: number for number, word in enumerate(self.words)}
        self._unknown = self._numbers[unknown]

    def __len__(self) -> int:
        return len(self.words)

    def extend(self, words: Iterable[str]) -> None:
        for word in sorted(set(words).difference(self._numbers)):
            self._numbers[word] = len(self.words)
            self.words.append(word)

    def numbers(self, words: Iterable[str]) -> list[int]:
        find, unknown = self._numbers.get, self._unknown
        return [find(word, unknown) for word in words]
