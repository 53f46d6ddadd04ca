"""What generating and scoring report, as JSON and as text."""

from statistics import fmean
from typing import Any

Report = dict[str, Any]

# The members of the library's report that are about the latest tokens, and not about the program.
_OF_TOKENS = (
    *("position", "tokens", "calls", "macs", "cycles", "unchecked_cycles", "latency_ms", "bound"),
    *("over_bound", "mac_utilization", "events", "ext_read_bytes", "ext_write_bytes", "layers"),
    *("estimated_mj", "estimated_mj_by_component", "estimated_mw", "estimated_fps_per_watt"),
)

_STOPS = {
    "end_token": "the model's end token",
    "max_tokens": "--max-tokens",
    "context": "the end of --context",
}


def about_program(report: Report) -> Report:
    return {key: value for key, value in report.items() if key not in _OF_TOKENS}


def _about_tokens(report: Report) -> Report:
    return {key: report[key] for key in _OF_TOKENS if key != "estimated_fps_per_watt"}


def _row_of_context(cost: Report) -> Report:
    return {
        "context": cost["position"] + 1,
        "cycles": cost["cycles"]["total"],
        "bound": cost["bound"]["cycles"],
        "tokens_per_second": 1000 / cost["latency_ms"],
        "estimated_mj": cost["estimated_mj"],
    }


def describe_generation(facts: Report, costs: list[Report], contexts: list[Report]) -> Report:
    """`costs` has the prompt's and then each later token's. Without any, the shortest context's."""
    prefill, later = costs[0], costs[1:] or contexts[:1]
    return {
        **about_program(prefill),
        **facts,
        "prompt_tokens": prefill["tokens"],
        "new_tokens": len(costs),
        "prefill_cycles": prefill["cycles"]["total"],
        "first_token_ms": prefill["latency_ms"],
        "cycles_per_token": round(fmean(cost["cycles"]["total"] for cost in later)),
        "tokens_per_second": 1000 / fmean(cost["latency_ms"] for cost in later),
        "estimated_mj_per_token": fmean(cost["estimated_mj"] for cost in later),
        "bound_per_token": round(fmean(cost["bound"]["cycles"] for cost in later)),
        "by_context": [_row_of_context(cost) for cost in contexts],
        "prefill": _about_tokens(prefill),
        "token": _about_tokens(later[-1]),
    }


def _format_machine(report: Report) -> str:
    hardware = report["hardware"]
    engine = "the RTL" if report["engine"] == "rtl" else "the simulator"
    cores = f"{hardware['cores']} core{'s' * (hardware['cores'] > 1)}"
    return f"{hardware['product']}, {cores} at {hardware['clock_ghz']:g} GHz, on {engine}"


def _format_lines(lines: dict[str, str]) -> list[str]:
    return [f"{name:<13}{value}" for name, value in lines.items()]


def format_generation(report: Report) -> str:
    prefill, token = report["prefill"], report["token"]
    lines = {
        "Hardware": _format_machine(report),
        "Tokens": f"{report['prompt_tokens']} of prompt and {report['new_tokens']} new, "
        f"up to {_STOPS[report['stopped_by']]}",
        "First token": f"{report['first_token_ms']:.3g} ms: {report['prefill_cycles']:,} cycles, "
        f"{prefill['over_bound']:.2f}x the {prefill['bound']['resource']} bound",
        "Later tokens": f"{report['tokens_per_second']:,.1f} a second: "
        f"{report['cycles_per_token']:,} cycles each, "
        f"{report['cycles_per_token'] / report['bound_per_token']:.2f}x the "
        f"{token['bound']['resource']} bound",
        "Energy": f"{report['estimated_mj_per_token']:.3g} mJ a token "
        f"(an estimate, for {report['process']})",
    }
    if report["check"]:
        lines["Check"] = "bit-exact with the fixed-point model; `eval` judges that against float"
    table = [f"{'Context':>8}{'Cycles':>13}{'Bound':>13}{'Tokens/s':>11}{'mJ':>9}"]
    table += [
        f"{row['context']:>8,}{row['cycles']:>13,}{row['bound']:>13,.0f}"
        f"{row['tokens_per_second']:>11,.1f}{row['estimated_mj']:>9.3g}"
        for row in report["by_context"]
    ]
    return "\n".join([*_format_lines(lines), "", *table])


def format_scores(report: Report) -> str:
    lines = {
        "Hardware": _format_machine(report),
        "Tokens": f"{report['tokens']:,}, in windows of up to {report['context']:,}",
        "Perplexity": f"{report['perplexity']:.3f} on the device and "
        f"{report['float_perplexity']:.3f} in float: {report['perplexity_ratio']:.4f}x",
        "KL": f"{report['kl_divergence']:.4f} nats a token, from float",
        "Top token": f"the same as in float for {100 * report['top1_agreement']:.1f}%",
    }
    return "\n".join(_format_lines(lines))
