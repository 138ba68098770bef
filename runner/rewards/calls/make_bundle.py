"""Compiles the package dsec_calls with an image's own Python, for calls_reward.cc.

It reads a JSON object of paths and sources, and prints a zip file that Python can import from.
Compiling takes longer than most tests do, so a job does it once for each image.
"""

import importlib.util
import io
import json
import marshal
import sys
import zipfile

OLDEST_PYTHON = (3, 8)
# The flags of a .pyc file that is not checked against its source, and the unused hash.
UNCHECKED = b"\1\0\0\0" + bytes(8)

if sys.version_info < OLDEST_PYTHON:
    sys.exit(
        "it needs Python 3.8 or later, and the image has " + sys.version.split()[0]
    )

bundle = io.BytesIO()
with zipfile.ZipFile(bundle, "w", zipfile.ZIP_DEFLATED) as archive:
    for path, source in json.loads(sys.stdin.buffer.read()).items():
        code = marshal.dumps(compile(source, path, "exec", optimize=2))
        archive.writestr(path + "c", importlib.util.MAGIC_NUMBER + UNCHECKED + code)
        archive.writestr(path, source)  # For tests that use another version of Python.
    archive.writestr("preload", "dsec_calls.tests_side dsec_calls.solution_side")
sys.stdout.buffer.write(bundle.getvalue())
