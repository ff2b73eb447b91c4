- id: leakbisect-audit
  name: leakbisect audit
  description: Refuse a pin of a release that was measured to leak.
  language: python
  entry: leakbisect audit --only-leaks
  require_serial: true
  verbose: true  # or a file that could not be judged would pass in silence
  files: |
    (?x)(^|/)(
        [^/]*requirements[^/]*\.(txt|in)
      | requirements/[^/]+\.(txt|in)
      | pyproject\.toml
      | pylock(\.[^/]+)?\.toml
      | (uv|poetry|pixi)\.lock
      | [^/]*conda-lock\.ya?ml
      | environment[^/]*\.ya?ml
    )$
