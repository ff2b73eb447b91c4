"""Keras's clear_session keeps every graph that it was meant to discard.

Symptom: a search that builds one model after another grows, though it clears the session in between.
Cause: a global dict maps each graph to its learning phase, and clear_session only ever adds to it.
Fix: clear_session empties the dict (keras-team/keras#6037).
"""

from keras import backend
from keras.layers import Dense
from keras.models import Sequential


def step() -> None:
    Sequential([Dense(1, input_shape=(4,))])
    backend.clear_session()
