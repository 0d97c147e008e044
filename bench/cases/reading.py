"""`urls` against Scrapy, the fastest peer."""

from bench.harness import Bench, Command, verify_result


def compare_with_scrapy(
    bench: Bench, site: str, label: str, target: str, other_commands: dict[str, Command] | None = None
) -> None:
    """`other_commands` process the same site, and are compared with the same runs of Scrapy."""
    url, our_output, peer_output = bench.prepare_site(site), bench.scratch / "result.txt", bench.scratch / "peer.txt"
    other_commands = other_commands or {}
    result, peer, *measurements = bench.measure_interleaved(
        bench.build_command("urls", url, "-o", our_output),
        bench.build_peer_command("urls", "scrapy", url, peer_output),
        *other_commands.values(),
    )
    verify_result(
        sorted(our_output.read_bytes().split()) == sorted(peer_output.read_bytes().split()), f"{site}: the URLs differ"
    )
    bench.print_row(f"urls, {label}", result, peer, "Scrapy", target)
    for case, measurement in zip(other_commands, measurements, strict=True):
        bench.print_row(case, measurement, peer, "Scrapy, URLs only", "8x")


def run_case(bench: Bench) -> None:
    url = bench.prepare_site("million")
    other_commands = {
        f"urls, million, {extension}": bench.build_command("urls", url, "-o", bench.scratch / f"out.{extension}")
        for extension in ("csv", "jsonl", "parquet")
    }
    other_commands["tree --by path, million"] = bench.build_command("tree", url, "--by", "path")
    with bench.serve_sites():
        compare_with_scrapy(bench, "million", "million", "10x", other_commands)
    with bench.serve_sites(latency=0.15):
        for site, target in (("news", "2x"), ("shop", "1.8x"), ("blog", "1.2x")):
            compare_with_scrapy(bench, site, f"{site}, 150 ms", target)
