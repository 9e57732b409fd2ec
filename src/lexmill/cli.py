"""The `lexmill` command. Each subcommand imports what it needs, so that `--help` is instant."""

import argparse
import atexit
import contextlib
import gc
import json
import os
import re
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import NoReturn

import lexmill
from lexmill.runtime.errors import UserError, redact


def main(argv: Sequence[str] | None = None) -> NoReturn:
    parser = _parser()
    arguments, rest = parser.parse_known_args(argv)
    if unknown := [word for word in rest if word.startswith("-") or "settings" not in arguments]:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}. A setting is key=value.")
    if rest:  # settings may follow the options too
        arguments.settings += rest

    # Torch and transformers leave a million lasting objects. To search them all for garbage, again
    # and again while they load, takes a sixth of a short command.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)

    from lexmill.runtime import cluster, faults, progress

    cluster.restore_home()
    cluster.use_all_cores()
    progress.show_progress()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.excepthook = lambda _, error, __: _fail(1, "".join(traceback.format_exception(error)))
    try:
        with faults.named():
            arguments.command(arguments)
    except (UserError, faults.StorageFault) as error:
        _fail(2, f"error: {error}")
    except KeyboardInterrupt:
        _fail(130, "Stopped. The same command resumes the work.")
    sys.exit(0)


def console() -> NoReturn:
    """`main` in a process of its own, which ends without taking torch's modules apart.

    That would take a second. Threads are still joined, and the exit handlers still run.
    """
    ended: list[int] = []
    atexit.register(_leave, ended)  # as the first, it is called last
    try:
        main()
    except SystemExit as end:
        ended.append(int(end.code or 0))
        raise


def _leave(ended: list[int]) -> None:
    if ended:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(ended[0])


def job(recipe: str) -> NoReturn:
    """What a script in `jobs/` calls."""
    main(["run", recipe, *sys.argv[1:]])


def _fail(status: int, message: str) -> NoReturn:
    print(redact(message), file=sys.stderr)
    sys.exit(status)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="lexmill", description=lexmill.__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    run = commands.add_parser("run", help="run or resume a recipe; alone, list the recipes")
    tune = commands.add_parser("tune", help="search a recipe's settings, and keep the best")
    plan = commands.add_parser("plan", help="a run's steps, memory and time, from a short sample")
    k8s = commands.add_parser("k8s", help="print the KubeRay manifests for a run")
    for command, action in ((run, _run), (tune, _tune), (plan, _plan), (k8s, _k8s)):
        command.set_defaults(command=action)
        command.add_argument(
            "recipe", nargs="?" if command is run else None, help="a name, or FILE.py"
        )
        command.add_argument("settings", nargs="*", metavar="key=value")
        command.add_argument(
            "--config", metavar="FILE", help="settings in YAML; key=value goes before them"
        )
        folder = "the run's folder" + " (default: runs/RECIPE)" * (command is not k8s)
        command.add_argument("--out", metavar="URI", required=command is k8s, help=folder)
    run.add_argument("--show", action="store_true", help="print the settings and run nothing")
    tune.epilog = "A space is space.KEY=LOW..HIGH, LOW..HIGH:log or A,B,C. See docs/sweeps.md."
    for command in (tune, plan, k8s):
        command.add_argument("--trials", dest="sweep.trials", metavar="N", help="of a sweep (12)")
    for command in (plan, k8s):
        command.add_argument(
            "--cluster", dest="cluster.profile", metavar="FILE", help="such as cluster/aws.yaml"
        )
    k8s.add_argument("--kind", dest="k8s.kind", help="job (default), cluster or service")

    dashboard = commands.add_parser("dashboard", help="show a sweep in optuna-dashboard, live")
    dashboard.set_defaults(command=_dashboard)
    dashboard.add_argument("out", metavar="URI", help="the --out of `lexmill tune`")
    dashboard.add_argument("--port", metavar="N", type=int, default=8080, help="default: 8080")

    ingest = commands.add_parser("ingest", help="read a corpus's dumps into a table")
    ingest.add_argument("kind", help="commoncrawl, reddit, wikipedia, wikidata or opus")
    curate = commands.add_parser("curate", help="filter, mask and deduplicate text")
    curate.set_defaults(kind=None)
    predict = commands.add_parser("predict", help="a trained model's result for each row")
    predict.add_argument("model", help="a run's folder, a model's folder or a hub id")
    link = commands.add_parser("link", help="the entity for each mention of some documents")
    link.add_argument("model", help="an index, or a run of global-ed or unseen-kb")
    index = commands.add_parser("index", help="build an index of a knowledge base, or change one")
    index.add_argument(
        "--add", metavar="KB", action="append", default=[], help="entities to add or replace"
    )
    index.add_argument(
        "--remove", metavar="FILE", action="append", default=[], help="a table of ids to remove"
    )
    file = "a .jsonl, .csv, .tsv or .parquet"
    for command, action, place in (
        (ingest, _make_table, "the table's folder"),
        (curate, _make_table, "the table's folder"),
        (predict, _predict, f"{file}, or a file of the recipe's own"),
        (link, _link, file),
        (index, _index, "the index's folder"),
    ):
        command.set_defaults(command=action)
        command.add_argument(
            "settings",
            nargs="*" if command is index else "+",
            metavar="INPUT | key=value",
            help="paths, globs or URLs; settings",
        )
        command.add_argument("--config", metavar="FILE", help="settings in YAML")
        command.add_argument("--out", metavar="URI", required=True, help=place)

    serve = commands.add_parser("serve", help="serve an index, a linker or a model over HTTP")
    serve.set_defaults(command=_serve)
    serve.add_argument("model", metavar="URI", help="an index, a run, a model's folder or a hub id")
    serve.add_argument("settings", nargs="*", metavar="key=value")
    serve.add_argument("--config", metavar="FILE", help="settings in YAML")
    serve.add_argument("--port", metavar="N", help="default: 8000")
    serve.add_argument("--host", help="default: 127.0.0.1; any other needs LEXMILL_TOKEN")

    generate = commands.add_parser("generate", help="write arguments or counter-arguments")
    generate.set_defaults(command=_generate)
    generate.add_argument("model", help="an argctrl run, or its model folder")
    generate.add_argument(
        "settings",
        nargs="*",
        metavar="CODE | key=value",
        help='codes such as "nuclear energy CON waste", and decoding settings',
    )
    generate.add_argument(
        "--codes", metavar="FILE", help="a control_codes.jsonl to take codes from"
    )
    generate.add_argument("--counter", metavar="TEXT", help="answer this argument")
    generate.add_argument("--topic", help="the topic of --counter, if its words do not show it")
    generate.add_argument("--stance", help="the stance of --counter, if it should not be guessed")
    generate.add_argument(
        "--list", action="store_true", help="print the codes that the model knows"
    )
    generate.add_argument("--json", action="store_true", help="print JSON Lines")
    return parser


def _run(arguments: argparse.Namespace) -> None:
    from lexmill import recipes
    from lexmill.runtime import settings

    if arguments.recipe is None:
        for name in recipes.names():
            print(f"{name:20}{recipes.named(name).summary}")
        return
    changes = settings.parse_assignments(arguments.settings)
    if arguments.show:
        recipe = recipes.asked_for(arguments.recipe)
        from_file = settings.read_config(arguments.config) if arguments.config else {}
        for key, value in settings.as_typed(recipe.settings(from_file | changes)).items():
            print(f"{key}={value}")
        return
    results = lexmill.run(arguments.recipe, changes, out=arguments.out, config=arguments.config)
    print(f"{results.summary}\n\nReport: {_folder(arguments)}/report.html")


def _tune(arguments: argparse.Namespace) -> None:
    summary, folder = _call(lexmill.tune, arguments).results.summary, _folder(arguments)
    print(f"{summary}\n\nSettings: {folder}/best.yaml\nReport: {folder}/report.html")


def _dashboard(arguments: argparse.Namespace) -> None:
    with contextlib.suppress(KeyboardInterrupt):
        lexmill.dashboard(arguments.out, arguments.port)


def _plan(arguments: argparse.Namespace) -> None:
    print(_call(lexmill.plan, arguments))


def _k8s(arguments: argparse.Namespace) -> None:
    from lexmill.deploy.manifests import as_yaml

    print(as_yaml(_call(lexmill.k8s, arguments)), end="")


def _call[T](function: Callable[..., T], arguments: argparse.Namespace) -> T:
    """An option whose name has a dot is a setting."""
    from lexmill.runtime import settings

    options = {key: value for key, value in vars(arguments).items() if "." in key and value}
    changes = settings.parse_assignments(arguments.settings) | options
    return function(arguments.recipe, changes, out=arguments.out, config=arguments.config)


def _folder(arguments: argparse.Namespace) -> str:
    from lexmill import recipes
    from lexmill.runtime import cluster, storage

    out = arguments.out or f"runs/{recipes.asked_for(arguments.recipe).name}"
    return storage.redact(cluster.durable(out))


def _inputs_and_settings(
    arguments: argparse.Namespace, *, needed: bool = True
) -> tuple[list[str], dict[str, str]]:
    from lexmill.runtime import settings

    words = arguments.settings
    assignments = [w for w in words if re.match(r"[\w.]+=", w) and not os.path.exists(w)]
    if not (inputs := [word for word in words if word not in assignments]) and needed:
        raise UserError("Name at least one input.")
    changes = settings.read_config(arguments.config) if arguments.config else {}
    return inputs, changes | settings.parse_assignments(assignments)


def _predict(arguments: argparse.Namespace) -> None:
    from lexmill.runtime import cluster, storage

    inputs, changes = _inputs_and_settings(arguments)
    facts = lexmill.predict(arguments.model, inputs, arguments.out, changes)
    for problem, count in facts["problems"].items():
        print(f"warning: {count:,} of the rows: {problem}", file=sys.stderr)
    print(f"{facts['rows']:,} rows: {storage.redact(cluster.durable(arguments.out))}")


def _link(arguments: argparse.Namespace) -> None:
    from lexmill.runtime import cluster, storage

    inputs, changes = _inputs_and_settings(arguments)
    facts = lexmill.link(arguments.model, inputs, arguments.out, changes)
    place = storage.redact(cluster.durable(arguments.out))
    print(f"{facts['rows']:,} mentions, {facts['nil']:,} of them NIL: {place}")


def _index(arguments: argparse.Namespace) -> None:
    from lexmill.runtime import cluster, storage

    is_change = bool(arguments.add or arguments.remove)
    inputs, changes = _inputs_and_settings(arguments, needed=not is_change)
    if not is_change:
        facts = lexmill.index(inputs, arguments.out, changes)
    elif inputs:
        raise UserError(f"Put --add or --remove before {inputs[0]} too, and quote a *.")
    else:
        facts = lexmill.change_index(
            arguments.out, changes, add=arguments.add, remove=arguments.remove
        )
    if unknown := facts.get("unknown"):
        count = f"{len(unknown):,}"
        print(f"warning: {count} ids were not there, such as {unknown[0]!r}", file=sys.stderr)
    counts = {key: facts.get(key) for key in ("added", "replaced", "removed")} | facts["rejected"]
    for reason, count in counts.items():
        print(f"{count:>12,}  {reason}\n" if count else "", end="")
    kinds = ", ".join(dict.fromkeys(facts["kinds"])) or "empty"
    place = storage.redact(cluster.durable(arguments.out))
    print(f"{facts['entities']:>12,}  entities ({kinds}): {place}")


def _serve(arguments: argparse.Namespace) -> None:
    from lexmill.runtime import settings

    changes = settings.read_config(arguments.config) if arguments.config else {}
    changes |= settings.parse_assignments(arguments.settings)
    changes |= {key: value for key in ("host", "port") if (value := getattr(arguments, key))}
    with contextlib.suppress(KeyboardInterrupt):  # that is how a service ends
        lexmill.serve(arguments.model, changes)


def _make_table(arguments: argparse.Namespace) -> None:
    from lexmill.corpus_commands.output import summary
    from lexmill.runtime import cluster, storage

    inputs, changes = _inputs_and_settings(arguments)
    if arguments.kind:
        facts = lexmill.ingest_corpus(arguments.kind, inputs, arguments.out, changes)
    else:
        facts = lexmill.curate_corpus(inputs, arguments.out, changes)
    print(
        f"{summary(facts)}\nReport: {storage.redact(cluster.durable(arguments.out))}/_report.html"
    )


def _generate(arguments: argparse.Namespace) -> None:
    from lexmill.formats.argctrl_files import Code, read_codes
    from lexmill.runtime import reading, settings

    changes = settings.parse_assignments(word for word in arguments.settings if "=" in word)
    codes = [Code.parse(word) for word in arguments.settings if "=" not in word]
    if arguments.codes:
        codes += read_codes(reading.find_files([arguments.codes]))
    if not (codes or arguments.counter or arguments.list):
        raise UserError('Give a code such as "nuclear energy CON waste", --counter or --list.')

    from lexmill.recipes.argctrl.arguer import Arguer

    arguer = Arguer.load(arguments.model, changes)
    if arguments.list:
        print(*arguer.codes, sep="\n")
        return
    answers = arguer.argue(codes)
    if arguments.counter:
        answers += arguer.counter(arguments.counter, arguments.topic, arguments.stance)
    for answer in answers:
        if answer.warning:
            print(f"warning: {answer.warning}", file=sys.stderr)
        if arguments.json:
            print(json.dumps(answer.as_dict(), ensure_ascii=False))
        else:
            for text in answer.arguments:
                print(f"{answer.code}: {text}")
