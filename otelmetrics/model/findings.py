"""When a session stands out, in the terminal and on the page alike."""

WEIGHTS = {"storm": 4, "loop": 4, "costly": 2, "repeats": 1, "pressure": 1, "incomplete": 1}  # how bad each is
LOOP_CYCLES = 2  # A B A B A B
MANY_REPEATS = 2
COSTLY_MULTIPLE = 10  # of its service's median
SESSIONS_FOR_MEDIAN = 5
