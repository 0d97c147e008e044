"""Start-up and small inputs against the last release: none may be slower."""

from bench.harness import RELEASE_COMMIT, Bench


def run_case(bench: Bench) -> None:
    def compare_with_release(label: str, *arguments: object) -> None:
        commands = bench.build_command(*arguments), bench.build_release_command(*arguments)
        bench.print_row(label, *bench.measure_interleaved(*commands), RELEASE_COMMIT, "1x")

    compare_with_release("--help", "--help")
    with bench.serve_sites(latency=0.15):
        compare_with_release("urls, blog, 150 ms", "urls", bench.prepare_site("blog"))
    with bench.serve_sites():
        for site in ("hundred", "million"):
            before, after = bench.prepare_site(site), bench.prepare_site(f"{site}-next")
            compare_with_release(f"urls, {site}", "urls", before)
            compare_with_release(f"diff, {site}", "diff", before, after)
