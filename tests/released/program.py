"""A user's program, written against the manual of the first release. It must not be edited.

Run in a pinned project, it prints as JSON all that it reads through the commands, the SQL views
and the Python API.
"""

import json
import subprocess
import sys

import eval_pipeline

SUITES = {"starter": "assets/suite.yaml", "own": "own.yaml"}
VIEWS = (
    *("runs", "inputs", "cases", "checks", "retrievals", "answers", "scores", "layout", "calls"),
    *("metrics", "tag_metrics", "confirmations", "rescores", "flaky", "regressions", "changes"),
    "attributions",
)
FRAMES = ("metrics", "scores", "answers", "retrievals", "regressions", "calls")


def command(*arguments):
    done = subprocess.run(
        [sys.executable, "-m", "eval_pipeline", *arguments], stdout=subprocess.PIPE, text=True
    )
    return done.returncode, done.stdout


def as_json(*arguments):
    code, printed = command(*arguments)
    return {"code": code, "printed": json.loads(printed)}


def view(name):
    frame = eval_pipeline.query(f"SELECT * FROM {name} ORDER BY ALL", suite="own.yaml")
    rows = json.loads(frame.to_json(orient="records", date_format="iso", date_unit="us"))
    return {"columns": dict.fromkeys(frame.columns, True), "rows": rows}


def stored(suite):
    flag = ("--suite", suite)
    return {
        "compare": as_json("compare", "--json", *flag),
        "explain": as_json("explain", "--json", *flag),
        "report": as_json("report", "--format", "json", *flag),
        "history": command("history", "--limit", "5", *flag)[0],
        "html": command("report", "--format", "html", *flag)[0],
    }


def new_runs():
    run = as_json("run", "--require-baseline", "--json", "--suite", SUITES["own"])
    same = ("verdict", "baseline_run_id", "metrics", "regressions", "unjudged", "moved")
    result = eval_pipeline.run(SUITES["starter"], overrides={}, fresh=False)
    try:
        eval_pipeline.run("absent.yaml")
    except eval_pipeline.InputError:
        refused = True
    else:
        refused = False
    definitions = eval_pipeline.build_definitions(list(SUITES.values()), upstream=[])
    keys = [spec.key.to_user_string() for spec in definitions.resolve_all_asset_specs()]
    return {
        "code": run["code"],
        "keys": dict.fromkeys(run["printed"], True),
        "cli": {key: run["printed"][key] for key in same},
        "api": [result.suite, result.verdict, result.exit_code, result.unjudged],
        "means": dict(zip(result.metrics["check_name"], result.metrics["value"], strict=True)),
        "frames": {name: dict.fromkeys(getattr(result, name).columns, True) for name in FRAMES},
        "refused": refused,
        "assets": dict.fromkeys(sorted(keys), True),
    }


if __name__ == "__main__":
    count = "SELECT suite, count(*) AS runs FROM runs GROUP BY ALL ORDER BY ALL"
    seen = {"views": {name: view(name) for name in VIEWS}}
    seen["sql"] = as_json("sql", count, "--format", "json")
    seen["stored"] = {name: stored(suite) for name, suite in SUITES.items()}
    seen["new"] = new_runs()
    print(json.dumps(seen, sort_keys=True))
