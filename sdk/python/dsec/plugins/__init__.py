"""Plug-ins with which other programs run their sandboxes on dsec.

`inspect_ai`, `harbor`, `mini_swe_agent`, `trl` and `verl` each need the package that they are named
after. The modules that start with an underscore are shared between them.
"""
