"""Why a run would be trained."""

from qa.config.run import format_setting_changes
from qa.data.prepared import PreparedDataset
from qa.runs.fingerprint import find_stale_component
from qa.runs.store import RunStore, try_load_record


def explain_staleness(store: RunStore) -> str:
    """Compare it with the last record under its name."""
    directories = filter(None, (store.output, store.committed))
    if (record := next(filter(None, map(try_load_record, directories)), None)) is None:
        return "new"
    match find_stale_component(record, store.job.config, PreparedDataset(store.job.prepared)):
        case None:
            return "its files are missing or damaged"
        case "settings":
            return format_setting_changes(record.config, store.job.config)
        case component:
            return f"its {component} changed"
