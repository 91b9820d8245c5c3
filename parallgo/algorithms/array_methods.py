"""Fills the table through which `pg.Array` reaches the algorithms."""

from parallgo.algorithms import array_elementwise, array_indexing, array_text, array_ufuncs
from parallgo.device.array_calls import CALLS

CALLS.update(
    apply=array_elementwise.apply,
    astype=array_elementwise.astype,
    dispatch=array_ufuncs.dispatch,
    takes_ufuncs=array_ufuncs.takes_ufuncs,
    select=array_indexing.select,
    assign=array_indexing.assign,
    repr=array_text.representation,
    str=array_text.text,
)
