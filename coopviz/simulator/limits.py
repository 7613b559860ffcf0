"""Where the simulator stops, and the two ways in which it gives up."""

MAX_THREADS = 2**18  # in a grid that is simulated whole
MAX_ELEMENTS = 2**22  # in one array
MAX_WORK = 200_000  # steps; one for each 1,024 threads, and a few more for a barrier or an access to memory
MAX_BYTES = 2**29  # of simulated memory and its bookkeeping
MAX_VALUES = 2**24  # with a provenance
MAX_EXPANSION = 4_000_000  # characters that the preprocessor handles
MAX_SYNTAX = 150_000  # expressions and names, once calls are inlined
MAX_FLAGS = 2**11  # cells that are written atomically after a fence
MAX_DEPTH = 40  # of nested calls


class Unsupported(Exception):
    """A construct outside the subset. The message names it; without a `line`, it is on the line being run."""

    def __init__(self, construct: str, line: int | None = None) -> None:
        super().__init__(construct)
        self.line = line

    @property
    def sentence(self) -> str:
        return f"{self} is outside what the simulator supports"


class Malformed(Unsupported):
    """Text that does not read as C++. The message is a whole sentence."""

    @property
    def sentence(self) -> str:
        return str(self)


class Limit(Exception):
    """One of the limits above was reached. The message says which."""
