"""Write reports/PROFILE from the evaluation."""

from qa.analysis.passage_scores import PASSAGE_SCORES
from qa.analysis.results import Results
from qa.paths import ProjectPaths
from qa.pipeline.stage import run_stage
from qa.report.write import write_report
from qa.runs.store import sync_run_records


def main(profile: str, release_work_files: bool = True) -> None:
    paths = ProjectPaths(profile)
    results = Results.load(paths.evaluation)
    directory = write_report(results, paths.report)
    for study, record in results.study_records.items():
        record.store(paths.get_study_record_path(study), keep_other_runs=bool(results.grid.declared_variants))
    results.scores.write_file(paths.report / PASSAGE_SCORES, indent=None)
    sync_run_records(paths, results.grid, release_work_files)
    print(f"The report is {directory / 'README.md'}, and {directory / 'index.html'} for a browser.")


if __name__ == "__main__":
    run_stage(main)
