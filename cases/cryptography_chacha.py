"""A ChaCha20Poly1305 cipher is never freed.

Symptom: a service that makes a cipher for each session grows without end.
Cause: the cipher and its pool of contexts refer to each other, and the pool, written in Rust, hides its
references from the cycle collector.
Fix: such a cipher can be collected (pyca/cryptography#9272).
"""

import os

from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305


def step() -> None:
    cipher = ChaCha20Poly1305(ChaCha20Poly1305.generate_key())
    cipher.encrypt(os.urandom(12), b"a short message", None)
