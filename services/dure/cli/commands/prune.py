"""`dure prune`."""

import asyncio
import time

import msgspec

from dure.cli.operating import DryRun, counted, current_store
from dure.cli.options import Json
from dure.cli.output import print_json, say
from dure.settings import ConfigError, Settings, load_settings
from dure.store import retention


def prune(
    *,
    dry_run: DryRun = False,
    keep_runs_s: float | None = None,
    keep_files_s: float | None = None,
    json: Json = False,
) -> None:
    """Delete the runs and files that are past retention. Live and blocked runs always stay.

    Executors do the same every few minutes once DURE_KEEP_RUNS_S or DURE_KEEP_FILES_S is set.

    Parameters
    ----------
    keep_runs_s
        Seconds that a run is kept after it ends. Overrides the setting.
    keep_files_s
        Seconds that an attachment is kept after its runs end. Overrides the setting.
    """
    settings = load_settings(keep_runs_s=keep_runs_s, keep_files_s=keep_files_s)
    if not (settings.keep_runs_s or settings.keep_files_s):
        raise ConfigError(
            "Retention is off, so nothing is deleted. Set DURE_KEEP_RUNS_S or DURE_KEEP_FILES_S, "
            "or pass --keep-runs-s or --keep-files-s."
        )
    counts = msgspec.structs.asdict(asyncio.run(_prune(settings, dry_run)))
    if json:
        print_json({"dry_run": dry_run, **counts})
    else:
        say(f"{'Would delete' if dry_run else 'Deleted'} {counted(counts)}.")


async def _prune(settings: Settings, dry_run: bool) -> retention.Pruned:
    async with current_store(settings) as store:
        return await retention.prune(store, settings, time.time(), dry_run=dry_run)
