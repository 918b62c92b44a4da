"""Runs over a dataset. The CLI and the job queue use the same pieces and write the same folder.

source = open_source(spec, root)                                # no model; `source.problems`
runner = await Runner.start(folder, source, stack, settings)    # creates the run, or checks that it is the same
for index in runner.run.pending():
    await runner.do(index)                                      # or runner.fail(index, cause)
write_summary(runner.run)
"""

from reground.runs.folder import Progress, Run, RunSettings
from reground.runs.records import ImageResult, PhraseRecord, RegionRecord
from reground.runs.reviews import Decision, Reviews
from reground.runs.runner import Runner
from reground.runs.source import Source, open_source, reopen
from reground.runs.spec import RunSpec
from reground.runs.summary import summarise, write_summary

__all__ = [
    "Decision",
    "ImageResult",
    "PhraseRecord",
    "Progress",
    "RegionRecord",
    "Reviews",
    "Run",
    "RunSettings",
    "RunSpec",
    "Runner",
    "Source",
    "open_source",
    "reopen",
    "summarise",
    "write_summary",
]
