"""Ten million URLs against one million."""

from bench.harness import Bench, verify_result


def run_case(bench: Bench) -> None:
    output = bench.scratch / "giant.txt"
    with bench.serve_sites():
        million, giant = bench.measure_interleaved(
            *(bench.build_command("urls", bench.prepare_site(name), "-o", output) for name in ("million", "giant"))
        )
    with output.open("rb") as lines:
        verify_result(sum(1 for _ in lines) == 10_000_000, "giant: not ten million lines")
    bench.print_row("urls, giant", giant, million, "urls, million", "12x the time, 1.5x the memory, 600 MB")
