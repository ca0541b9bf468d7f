"""The tool with which an agent searches its project."""

from pydantic import BaseModel, Field

from agent_runtime.core.pages import Window
from agent_runtime.execution.job import Job, Tool
from agent_runtime.features.search import query
from agent_runtime.features.search.screening import screened
from agent_runtime.features.search.tokenizer import MOST_CHARACTERS


class Search(BaseModel):
    query: str = Field(max_length=MOST_CHARACTERS)
    cursor: str | None = Field(None, pattern=r"^[0-9]{1,18}$", description="From the last answer.")


async def _search_memory(job: Job, asked: Search) -> str:
    window = Window(int(asked.cursor) if asked.cursor else None, 8)
    found = await screened(job.runtime, query.search, [job.run.project], asked.query, window, 1500)
    return query.as_text(found)


SEARCH_MEMORY = Tool(
    "search_memory",
    query.TOOL_DESCRIPTION,
    Search,
    _search_memory,
    ("lead", "chat", "code", "write"),
)
