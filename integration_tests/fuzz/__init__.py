"""The differential fuzzer, which docs/testing.md describes.

| File | Job |
|---|---|
| `generate` | A seed becomes a case: a Python file with one kernel |
| `expressions`, `statements`, `cooperation`, `idioms` | The parts of a random kernel, each building on the last |
| `images` | Every fourth kernel is a random filter on a wide grid |
| `corners` | Every sixteenth probes positions at the far end of the largest grid |
| `aggregates` | Every sixteenth is made of complex numbers, records, lists, vectors and views |
| `structured` | Every sixteenth takes arrays of records, vectors and complex numbers |
| `fragments` | Every sixteenth multiplies matrix fragments |
| `maths` | Every sixteenth also calls inexact functions |
| `case` | Loads a case and makes its arguments |
| `plain` | Runs a case as plain Python |
| `comparison` | Decides whether two runs agree |
| `stages` | The comparisons, one for each stage |
| `worker` | Runs them where a crash or a hang is only a result |
| `shrink` | Makes a failing case small |
"""
