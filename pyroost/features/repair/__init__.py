"""Mending environments and bringing them back: ``repair``, ``restore`` and ``undo``.

``planning`` and ``restore`` are the ways in. Either may ``rebuild`` on one of the ``bases``,
by ``installers`` and then ``assembling``. A repair may instead ``relocate`` an environment, and
then corrects the ``references`` to it and its projects' ``pins``.
"""
