"""Which environment a path uses, and why: the work behind ``which``.

Start with ``order``, which tries its steps until one decides. The steps share a ``Chooser``, and
get the tools' preferences and the records from ``candidates``. ``answer`` adds whether the result
is certain, and what else was considered.
"""
