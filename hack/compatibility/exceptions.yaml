# Changes since the last release that make lint allows. Each pattern is a regular expression for a line that it would print.
- reason: Only the controller writes these, and never a number outside the range. One that overflows made the whole list unreadable.
  changes:
  - CRD EtcdSnapshot/v1beta1. the `status/(revision|sizeBytes|storedBytes)` property's (min was set to `0\.|max was set to `9007199254740991\.)
