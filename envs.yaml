# The corpus. docs/cases.md describes every key.
format: 1

cases:
  pipe-pickle:
    title: A worker that sends arrays through a pipe keeps every one
    report: https://github.com/numpy/numpy/issues/12896
    incident: 1
    python: "3.7"
    bisect:
      package: numpy
      range: ">=1.14,<1.22"
      expect: {last_clean: 1.15.4, first_bad: 1.16.0, last_bad: 1.16.0, first_fixed: 1.16.1}
    environments:
      before: {requirements: numpy==1.15.4, expect: flat}
      leaking:
        requirements: numpy==1.16.0
        expect: {verdicts: leak, min_rate: 30000, max_rate: 36000, process: sender}
      fixed: {requirements: numpy==1.16.1, expect: flat}
