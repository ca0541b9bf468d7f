"""Questions from an agent, and the runtime's own: which worker should do this?"""

import discord

from bot.card import Card
from bot.cards.question import answer_form, question_card
from bot.delivery import Delivery
from bot.feature import Feature, chosen, filled, handles, in_time_for_form, renders
from bot.forms import require_permission
from bot.models import Answers, Question, Whereabouts
from bot.replies import UserError, strings
from bot.runtime import segment


class Questions(Feature):
    @renders("question")
    async def render(self, delivery: Delivery) -> Card:
        assert delivery.question
        assert delivery.run
        described = {}
        if delivery.question.kind == "worker" and delivery.question.state == "pending":
            path = f"/v1/discord/places/{delivery.channel_id}"
            project = (await self.bot.runtime.get(Whereabouts, path)).project
            described = {worker.name: worker.description for worker in project.workers}
        return question_card(delivery.strings, delivery.question, delivery.run.requester, described)

    @handles("pick")
    async def pick(self, interaction: discord.Interaction, question_id: str) -> None:
        options = (await self._question(interaction, question_id)).items[0].options
        answer = {str(at): option for at, option in enumerate(options)}.get(chosen(interaction))
        if answer is None:
            raise UserError("error.unknown_control")
        await self._answer(interaction, question_id, [answer])

    @handles("write", answer="modal")
    async def open_form(self, interaction: discord.Interaction, question_id: str) -> None:
        async with in_time_for_form():
            await require_permission(self.runtime(interaction), "answer", question_id)
            question = await self._question(interaction, question_id)
        await interaction.response.send_modal(answer_form(strings(interaction), question))

    @handles("answer")
    async def submit_form(self, interaction: discord.Interaction, question_id: str) -> None:
        items = (await self._question(interaction, question_id)).items
        values = filled(interaction)
        answers = [values.get(str(at), "") for at in range(len(items))]
        await self._answer(interaction, question_id, answers)

    async def _question(self, interaction: discord.Interaction, question_id: str) -> Question:
        path = f"/v1/questions/{segment(question_id)}"
        question = await self.runtime(interaction).get(Question, path)
        if question.state != "pending":
            raise UserError("question.over")
        return question

    async def _answer(
        self, interaction: discord.Interaction, question_id: str, answers: list[str]
    ) -> None:
        path = f"/v1/questions/{segment(question_id)}/answer"
        await self.runtime(interaction).post(path, Answers(answers=answers))
