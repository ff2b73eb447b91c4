"""spaCy's parser and entity recogniser leak on every batch.

Symptom: a process that parses texts for hours runs out of memory, unless it reloads the pipeline now and then.
Cause: the buffers for the network's activations are allocated for each batch and not freed.
Fix: they are freed when the batch is parsed (explosion/spaCy#4486).
"""

import spacy

nlp = spacy.blank("en")
recogniser = nlp.create_pipe("ner")
recogniser.add_label("CITY")
nlp.add_pipe(recogniser)
nlp.begin_training()


def step() -> None:
    nlp("Trains leave Oslo")
