"""How the logic is compiled. It knows no model, so it is compiled once for all of them."""

from typing import Any

from numba.extending import register_jitable

Lane = Any  # one member's rows, indexed by the constants and the plan of layout.py
Member = Any  # a record of layout.MEMBER
Notes = Any  # a member's own floats, which tasks never see

# Nothing allocates or raises, and division follows IEEE.
OPTIONS = {"_nrt": False, "boundscheck": False, "error_model": "numpy"}
logic = register_jitable(**OPTIONS)
inlined = register_jitable(forceinline=True, **OPTIONS)
