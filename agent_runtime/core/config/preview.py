"""A worker's web preview, and the flows that a browser walks through it."""

from typing import Annotated, Self

from pydantic import Field, PositiveFloat, model_validator

from agent_runtime.core.config.base import Section

PagePath = Annotated[str, Field(pattern=r"^/")]
Text = Annotated[str, Field(min_length=1)]


class Step(Section):
    """`click`, `fill` and `expect` take Playwright selectors: `#pay`, `text=Paid`."""

    goto: PagePath | None = None
    click: Text | None = None
    fill: Text | None = None
    value: str | None = None
    press: Text | None = None
    expect: Text | None = None

    @model_validator(mode="after")
    def _one_action(self) -> Self:
        if sum(map(bool, (self.goto, self.click, self.fill, self.press, self.expect))) != 1:
            raise ValueError("a step has one of goto, click, fill, press and expect")
        if (self.fill is None) != (self.value is None):
            raise ValueError("`fill` and `value` go together")
        return self


class Flow(Section):
    name: str = Field(min_length=1, max_length=60)
    path: PagePath = "/"
    steps: tuple[Step, ...] = ()


class Preview(Section):
    command: Text
    port: int = Field(ge=1024, lt=2**16)
    flows: tuple[Flow, ...] = Field((Flow(name="home"),), min_length=1, max_length=20)
    explore: int = Field(0, ge=0, le=100)
    """How many buttons and links to click, beyond the flows."""
    show_reviewer: bool = False
    ignore: tuple[Text, ...] = ()
    """An error that contains one of these texts does not count."""
    start_seconds: PositiveFloat = 60
    step_seconds: PositiveFloat = 10

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        if len({flow.name for flow in self.flows}) < len(self.flows):
            raise ValueError("two flows have the same name")
        return self
