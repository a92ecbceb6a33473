"""Where rounding and integration error end, and mechanics begins. Lengths and times are of order one."""

# A few roundings of a gap's terms. It must lie within the integrator's own band round a guard's zero.
ROUNDING = 1e-15
# The least size of those terms, and of the integrator's scale. In a corner at the origin they all vanish.
SMALLEST = 1e-12
# A gap below this touches: well above that band for terms of order one, and well below any tolerance in use.
TOUCH = 1e-12
# A contact's velocity or acceleration below these is what integration at the default tolerance leaves behind.
SPEED, ACCELERATION = 1e-9, 1e-6
# The largest miss of a constraint that is drift, to be projected away. Beyond it, the state is outside the domain.
SLACK = 1e-5
# The normal force is unbounded where the sliding determinant is zero, so the run ends just short of it.
JAM = 1e-6
# Impacts slower than this, at contacts that chatter together, are plastic and their order does not count. Their hops
# are some 1e-8 high, and in lower ones the integrator's error would keep a rattle alive for ever.
SLOW = 1e-3
# Added to a friction limit that divides, so that an unloaded contact gives no 0/0.
UNLOADED = 1e-100
