"""Lets tests in one sandbox call a solution in another, for `reward = "calls"`.

Both sandboxes have this package, and it runs on the image's own Python. Both sides start for
every rollout, so it imports as little as it can. A warm Python imports it before it forks, so no
module may read the state of its process while it is imported. It is compiled without
docstrings and `assert` statements.

From the lowest to the highest:

    channel       the pipes or the socket between the two sides
    value_types   the types that cross by value
    wire          the bytes of a message
    shared        keeps the two copies of a list or a dict equal
    proxies       the local stand-ins for objects that stay on the other side
    objects       values and proxies as records of the wire format
    connection    requests and replies, the same on both sides
    solution_side the solution's process

The rest runs only on the tests' side, which trusts nothing that it receives:

    comparisons   keeps the solution from answering the tests' assertions
    raising       keeps its exceptions from ending or skipping tests
    access        what the solution may do with the tests' objects
    process_state the changes that tests make to their process, such as patches
    modules       the stand-ins for the solution's modules
    status        reports to the runner
    tests_side    the tests' end of the connection
"""
