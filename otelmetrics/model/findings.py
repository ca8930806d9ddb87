"""When a session stands out, in the terminal and on the page alike."""

LOOP_CYCLES = 2  # two turns that take the same route already make one
MANY_REPEATS = 2
COSTLY_MULTIPLE = 10  # of its service's median
SESSIONS_FOR_MEDIAN = 5
