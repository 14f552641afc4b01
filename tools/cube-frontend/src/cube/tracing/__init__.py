"""Python source to IR, by one evaluator: what is known at compile time is computed, and the rest is emitted.

The way in      entry, parameters, host
State           trace, frame, values, guards, advice
Before lowering syntax, guard_clauses, liveness
Syntax rules    statements, assignment, loops, expressions, subscripts, calls (each registered by `@lowers`)
Control flow    flow, joins, carried, aliases, structure, helpers
Numbers         promotion, conversions, arithmetic, complex_numbers, operators
Aggregates      attributes, records, iteration, picking
Memory          views, reshaping, layouts
Python's own    lifting, comptime, annotations
The library     builtin_functions, maths, cooperation, printing, topology (each registered in `library.RULES`)
On demand       fragments, nvidia
"""
