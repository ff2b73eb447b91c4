"""A multiprocessing pool of two workers that count the words of one batch of documents after another.

With --leak, the workers' cache of tokenized documents has no limit, and no document comes twice.
The counts cover a fixed vocabulary.
"""

import collections
import functools
import multiprocessing
import random
import re
import sys
import time

LEAK = "--leak" in sys.argv
VOCABULARY = [f"word{number}" for number in range(2000)]


@functools.lru_cache(maxsize=None if LEAK else 500)
def tokenize(document: str) -> collections.Counter[str]:
    return collections.Counter(map(sys.intern, re.findall(r"\w+", document.lower())))


def commonest(document: str) -> list[tuple[str, int]]:
    return tokenize(document).most_common(10)


def main() -> None:
    totals: collections.Counter[str] = collections.Counter()
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        while True:
            documents = [" ".join(random.choices(VOCABULARY, k=random.randint(100, 400))) for _ in range(20)]
            for words in pool.imap_unordered(commonest, documents, chunksize=5):
                totals.update(dict(words))
            # The next batch is not there at once.
            time.sleep(0.05)


if __name__ == "__main__":
    main()
