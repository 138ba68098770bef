"""Runs a program for which the system calls that came after Linux 5.14 fail as they would there.

Usage, as root: python3 old_kernel.py PROGRAM [ARGUMENT...]
"""

import ctypes
import errno
import os
import sys

ALLOW = 0x7FFF0000
FAIL_WITH_ERRNO = 0x00050000
NO_NEW_PRIVILEGES = 3
MASKED_EQUAL = 7
WAIT_KILLABLE_RECV = 32
READ_ONLY_WITHOUT_DEVICES = 5


class Comparison(ctypes.Structure):
    _fields_ = (
        ("argument", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("mask", ctypes.c_uint64),
        ("value", ctypes.c_uint64),
    )


def main() -> None:
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))

    def refuse(call: bytes, cause: int, argument: int = 0, bits: int = 0) -> None:
        number = seccomp.seccomp_syscall_resolve_name(call)
        test = ctypes.byref(Comparison(argument, MASKED_EQUAL, bits, bits))
        action = FAIL_WITH_ERRNO | cause
        assert seccomp.seccomp_rule_add_array(rules, action, number, 1, test) == 0

    refuse(b"seccomp", errno.EINVAL, 1, WAIT_KILLABLE_RECV)
    refuse(b"landlock_create_ruleset", errno.ENOSYS)
    # A filter cannot read a filesystem's name, but only EROFS is mounted with these attributes.
    refuse(b"fsmount", errno.ENODEV, 2, READ_ONLY_WITHOUT_DEVICES)
    assert seccomp.seccomp_attr_set(rules, NO_NEW_PRIVILEGES, 0) == 0
    assert seccomp.seccomp_load(rules) == 0
    os.execvp(sys.argv[1], sys.argv[1:])


if __name__ == "__main__":
    main()
