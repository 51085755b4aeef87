"""Turns live Python values into entries of a run's value table (`statereel.model.values`), and back.

The modules of this package share these words:

- view: a value as JSON, for display. What JSON cannot hold is shown as a placeholder.
- blob: a value in LangGraph's serialization, from which a run can continue. It is stored only if the view is not enough
  to rebuild the value.
- leaf: a value that is stored whole, as one node of the table. The alternative is to split it into its items or fields,
  so that a later version can share those that did not change.
- tangle: objects that refer to each other so often that writing out every reference might never end. A tangle gets a
  view but no blob.
"""
