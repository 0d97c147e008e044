"""A seeded mutation fuzzer. The test suite runs a few inputs of each target; for a long run under limits:

    FUZZ_SEED=7 FUZZ_ITERATIONS=20000 FUZZ_MAX_SECONDS=2 prlimit --data=3000000000 pytest -k fuzz

`FUZZ_MAX_SECONDS` limits the CPU time of one input, and enables repetitions large enough to show quadratic growth.
"""

import os
import random
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from siteatlas import SitemapError

_MAX_SECONDS = float(os.environ.get("FUZZ_MAX_SECONDS", "0"))
_REPEAT_COUNTS = (2, 50, 5_000, 50_000) if _MAX_SECONDS else (2, 50)
_MAX_REPEATED_BYTES = 500_000
_COMMON_TOKENS = (
    b"\0",
    b"\n",
    b"\r",
    b" ",
    b"\t",
    b'"',
    b"'",
    b"\\",
    b"\xff",
    b"\xef\xbb\xbf",
    "é".encode(),
    b"9" * 25,
)


def mutate_bytes(data, tokens, rng):
    for _ in range(rng.randint(1, 4)):
        start = rng.randint(0, len(data))
        stop = start + rng.choice((0, 0, 1, 2, 8, 40))
        insertion = rng.choice((b"", rng.randbytes(1), data[start:stop], *rng.choices((*tokens, *_COMMON_TOKENS), k=3)))
        if insertion and rng.random() < 0.15:
            insertion *= min(rng.choice(_REPEAT_COUNTS), _MAX_REPEATED_BYTES // len(insertion))
        data = data[:start] + insertion + (data[stop:] if rng.random() < 0.97 else b"")
    return data


def run_fuzzer(parse, samples, tokens=(), iterations=60):
    """Call `parse` on mutations of `samples`. It may raise `SitemapError`; an input that fails otherwise is saved."""
    rng = random.Random(os.environ.get("FUZZ_SEED", "0"))
    for _ in range(int(os.environ.get("FUZZ_ITERATIONS", iterations))):
        data, start_time = mutate_bytes(rng.choice(samples), tokens, rng), time.process_time()
        try:
            with suppress(SitemapError):
                parse(data)
            seconds = time.process_time() - start_time
            assert not _MAX_SECONDS or seconds < _MAX_SECONDS, f"{len(data):,} bytes took {seconds:.1f} s"
        except BaseException as error:  # A Rust panic is not an Exception.
            path = Path(tempfile.mkdtemp(prefix="siteatlas-fuzz-"), "input")
            path.write_bytes(data)
            error.add_note(f"The input is in {path}")
            raise
