"""The command that follows stored objects through a video."""

import sys
from contextlib import ExitStack, closing
from typing import Any

import click

from attnindex.cli import options
from attnindex.cli.output import PARTLY_FAILED, note, print_json, print_table, progress_bar
from attnindex.display.text import metadata_text


@click.command()
@options.index_path
@click.argument("video")
@click.option(
    "-o", "--output", metavar="FILE", help="Also write the video with outlines, to a new .mp4 file."
)
@click.option("--name", metavar="FIELD", help="Label the outlines by this metadata field, and not by key.")
@options.together(options.group_by, options.where, options.model, options.as_json, options.quiet)
def track(
    path: str,
    video: str,
    output: str | None,
    name: str | None,
    group_by: str | None,
    where: dict[str, Any] | None,
    model: str | None,
    as_json: bool,
    quiet: bool,
) -> None:
    """List the stored objects that VIDEO shows, each with its first and last frame.

    Frames count from 0. The JSON has the outline in each frame too. Needs the video extra.

    \b
    Example:
      attnindex track books.attn shelf.mp4 -o outlined.mp4
    """
    from attnindex.display.outlined_video import new_video
    from attnindex.display.video import VideoReader

    tracker = options.open_to_search(path, model=model).tracker(where=where, group_by=group_by)
    tracks: dict[int, dict[str, Any]] = {}  # This has each track's summary so far, by its id.
    with ExitStack() as stack:
        clip = stack.enter_context(closing(VideoReader(video)))
        writer = stack.enter_context(new_video(output, clip)) if output else None
        progress = stack.enter_context(progress_bar("Tracking", quiet=quiet))
        for frame in clip:
            number = frame.number
            for each in (found := tracker.update(frame.pixels)):
                new = {"track_id": each.track_id, "key": each.key, "metadata": each.metadata, "first": number}
                summary = tracks.setdefault(each.track_id, new | {"confidence": 0.0, "frames": []})
                summary.update(last=number, confidence=max(summary["confidence"], each.confidence))
                if as_json:
                    summary["frames"].append({"frame": number, "outline": each.query_outline})
            if writer:
                writer.write(frame, found, name)
            if progress:
                progress(number + 1, clip.length)
    if output and not quiet:
        note(f"wrote {output}")
    if as_json:
        print_json(list(tracks.values()))
    else:
        rows = [
            (
                t["track_id"],
                t["first"],
                t["last"],
                t["key"],
                metadata_text(t["metadata"]),
                f"{t['confidence']:.2f}",
            )
            for t in tracks.values()
        ]
        print_table(
            ["track", "first", "last", "key", "metadata", "confidence"],
            rows,
            empty=None if quiet else "no stored object was found",
        )
    if clip.fault:
        note(f"failed: {video}: {clip.fault}; the rest was tracked")
        sys.exit(PARTLY_FAILED)
