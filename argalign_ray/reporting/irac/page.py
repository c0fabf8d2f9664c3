"""Writes the HTML report of an IRAC grid."""

from collections import Counter
from itertools import chain, islice, zip_longest

from argalign_ray.experiments.irac.grid import PAIRS
from argalign_ray.experiments.irac.results import Results
from argalign_ray.irac.corpus import read_corpus
from argalign_ray.metrics import bleu
from argalign_ray.metrics.statistics import INTERVAL_SIGNATURE
from argalign_ray.reporting import figures
from argalign_ray.reporting.files import Report, save_report
from argalign_ray.reporting.irac.corpus import build_corpus_table
from argalign_ray.reporting.irac.tables import TOPIC_MEAN, GridScores, build_choices_table
from argalign_ray.reporting.report_data import TrainingLog
from argalign_ray.reporting.skips import build_skips_table
from argalign_ray.storage.location import Location
from argalign_ray.storage.run import Run


def write_irac_report(run: Run, directory: Location, max_examples: int) -> Report:
    """Write the page, tables and figures of the grid `run` to `directory`."""
    results, topics = Results.from_run(run), read_corpus([(run.location / PAIRS).address]).topics
    scores = GridScores(results, topics)
    comparison_table, findings = scores.compare_systems()
    tables = [
        scores.build_table("means", "Means over topics", [TOPIC_MEAN]),
        scores.build_table("table3", "Table 3: by topic", results.topics),
        comparison_table,
        build_choices_table(results),
        build_corpus_table(list(chain(*topics.values()))),
        build_skips_table([run]),
    ]
    remarks = {
        system: ", ".join(f"{count:,} {part} cut" for part, count in truncations.items())
        for system, outputs in results.outputs.items()
        if (truncations := Counter(part for output in outputs.values() for part in output.cut))
    }
    signature = "; ".join(
        filter(None, (bleu.SIGNATURE, results.bertscore, results.entailment, INTERVAL_SIGNATURE))
    )
    report = Report(directory, tables, ["means"], findings, remarks, signature)
    interleaved = [*filter(None, chain(*zip_longest(*(topics[name] for name in results.topics))))]
    training_logs = []
    for topic in results.topics:
        for name in (predictions := run.location / "predictions" / topic).list_names():
            if "-fold" not in name or name.endswith("-fold0.json"):
                log = (predictions / name).read_json()["log"]
                training_logs += [TrainingLog(topic, name.removesuffix(".json"), log, 0)] * bool(
                    log
                )
    plots = {"training": (figures.plot_training, training_logs)}
    settings, missing = run.manifest["settings"], run.manifest["failures"]
    examples = list(islice(interleaved, max_examples))
    context = {"examples": examples, "pairs": len(interleaved), "outputs": results.outputs}
    save_report(report, "irac.html", plots, settings, run.location.name, missing, **context)
    return report
