from pathlib import Path

from visualizer.cli.options import SaveOptions
from visualizer.cli.terminal import show


def metrics(table: Path, /, *, save: SaveOptions = SaveOptions()) -> None:
    """Social metrics from a per-step reward table: rewards.csv, or the older headerless one."""
    from visualizer.outputs.episode_tables import METRICS_HEADER, metrics_row
    from visualizer.outputs.reward_table import read_reward_table
    from visualizer.outputs.summary import episodes_summary, metrics_summary
    from visualizer.outputs.tables import read_table, write_table
    from visualizer.work.session import open_session

    episodes = read_reward_table(table.expanduser())
    with open_session(save.destination(), {"command": "metrics", "table": str(table)}) as session:
        path = session.folder / "social_metrics.csv"
        write_table(path, METRICS_HEADER, map(metrics_row, episodes))
    written = read_table(path)
    show([episodes_summary(written), metrics_summary(written, {})], path)
